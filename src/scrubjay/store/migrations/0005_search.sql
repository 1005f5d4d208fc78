-- A scope is searched as one: an agent's messages, an archive, a folder, or a project's tools.
-- `size` and `words` count all that was ever added. Entries are added under this row's lock, so their `position`s
-- commit in order, and `embedded` (the last position that `model` has seen) can't skip one.
CREATE TABLE search_scopes (
    seq {serial},
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    agent_id TEXT UNIQUE REFERENCES agents (id) ON DELETE CASCADE,
    archive_id TEXT UNIQUE REFERENCES archives (id) ON DELETE CASCADE,
    folder_id TEXT UNIQUE REFERENCES folders (id) ON DELETE CASCADE,
    owner TEXT NOT NULL,
    model TEXT NOT NULL,
    made_by TEXT NOT NULL DEFAULT '',
    generation BIGINT NOT NULL DEFAULT 0,
    size BIGINT NOT NULL DEFAULT 0,
    words BIGINT NOT NULL DEFAULT 0,
    embedded BIGINT NOT NULL DEFAULT 0,
    leased_until BIGINT NOT NULL DEFAULT 0,
    UNIQUE (project, kind, owner)
);
CREATE INDEX lagging_scopes ON search_scopes (model)
WHERE embedded < size AND (model != '' OR kind != 'messages' OR size - embedded >= 32);

-- `thread` and `place` say where a message stands in its conversation. `terms` holds hashes, not words.
CREATE TABLE search_entries (
    seq {serial},
    scope BIGINT NOT NULL REFERENCES search_scopes (seq) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    message_seq BIGINT REFERENCES messages (seq) ON DELETE CASCADE,
    passage_seq BIGINT REFERENCES passages (seq) ON DELETE CASCADE,
    tool_seq BIGINT REFERENCES tools (seq) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    role TEXT,
    thread TEXT,
    place BIGINT,
    traits INTEGER NOT NULL,
    length INTEGER NOT NULL,
    terms TEXT NOT NULL
);
CREATE UNIQUE INDEX search_entries_by_scope ON search_entries (scope, position);
CREATE UNIQUE INDEX search_entries_by_message ON search_entries (message_seq) WHERE message_seq IS NOT NULL;
CREATE UNIQUE INDEX search_entries_by_passage ON search_entries (passage_seq) WHERE passage_seq IS NOT NULL;
CREATE UNIQUE INDEX search_entries_by_tool ON search_entries (tool_seq) WHERE tool_seq IS NOT NULL;
CREATE INDEX search_entries_by_place ON search_entries (scope, thread, place) WHERE thread IS NOT NULL;

-- Filled by a trigger. A queue, because on PostgreSQL a message can commit after one with a higher `seq`.
CREATE TABLE unindexed_messages (
    agent_id TEXT NOT NULL, message_seq BIGINT NOT NULL, project TEXT NOT NULL, PRIMARY KEY (agent_id, message_seq)
) {without_rowid};
