-- A deleted fact keeps its row, without its words, so that it isn't extracted again. `valid_to` is NULL while it holds.
CREATE TABLE facts (
    {record},
    scope_id TEXT NOT NULL REFERENCES scopes (id) ON DELETE CASCADE,
    message_id TEXT REFERENCES messages (id) ON DELETE CASCADE,
    valid_from BIGINT NOT NULL,
    valid_to BIGINT,
    deleted INTEGER NOT NULL
);
CREATE INDEX facts_by_scope ON facts (scope_id, valid_from, seq);
CREATE INDEX facts_by_message ON facts (message_id);

-- The messages that facts are extracted from. `read_chars` counts the pieces of a long one that are done.
CREATE TABLE fact_sources (
    message_seq BIGINT PRIMARY KEY REFERENCES messages (seq) ON DELETE CASCADE,
    scope_id TEXT NOT NULL,
    said_at BIGINT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    read_chars INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0
) {without_rowid};
CREATE INDEX unread_fact_sources ON fact_sources (scope_id, tries, said_at, message_seq) WHERE state <> 'read';

-- When a scope's waiting messages are due, and who is reading them.
CREATE TABLE fact_jobs (
    scope_id TEXT PRIMARY KEY REFERENCES scopes (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    waiting INTEGER NOT NULL DEFAULT 0,
    quiet_at BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT,
    failures INTEGER NOT NULL DEFAULT 0,
    holder TEXT,
    blocked_until BIGINT NOT NULL DEFAULT 0
) {without_rowid};
CREATE INDEX due_fact_jobs ON fact_jobs (due_at) WHERE due_at IS NOT NULL;
