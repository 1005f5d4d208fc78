CREATE TABLE users ({record}, user_id TEXT NOT NULL);
CREATE INDEX users_by_age ON users (project, created_at, seq);

-- An agent's memory of one audience. The owner's has the agent's id, and most of what is in it names no scope.
CREATE TABLE scopes (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    audience TEXT NOT NULL,
    isolation TEXT
) {without_rowid};
CREATE INDEX scopes_by_agent ON scopes (agent_id, audience);
CREATE INDEX scopes_by_audience ON scopes (project, audience);

ALTER TABLE conversations ADD COLUMN audience TEXT NOT NULL DEFAULT '';
ALTER TABLE conversations ADD COLUMN scope_id TEXT REFERENCES scopes (id) ON DELETE CASCADE;
CREATE INDEX conversations_by_scope ON conversations (scope_id) WHERE scope_id IS NOT NULL;
CREATE INDEX conversations_by_audience ON conversations (audience, agent_id, created_at, seq);
DROP INDEX one_conversation_per_session;
CREATE UNIQUE INDEX one_conversation_per_session ON conversations (agent_id, session_key, audience)
WHERE session_key IS NOT NULL;

-- Empty for a message in the home scope of its `agent_id`.
ALTER TABLE messages ADD COLUMN scope_id TEXT NOT NULL DEFAULT '';
DROP INDEX messages_by_agent;
CREATE INDEX messages_by_agent ON messages (agent_id, scope_id, seq);
CREATE INDEX messages_by_scope ON messages (scope_id, seq) WHERE scope_id <> '';

-- A scope's own value of the block `source_id`, or with no source a block that an agent made in that scope.
ALTER TABLE blocks ADD COLUMN scope_id TEXT REFERENCES scopes (id) ON DELETE CASCADE;
ALTER TABLE blocks ADD COLUMN source_id TEXT REFERENCES blocks (id) ON DELETE CASCADE;
CREATE INDEX blocks_by_scope ON blocks (scope_id) WHERE scope_id IS NOT NULL;
CREATE INDEX blocks_by_source ON blocks (source_id) WHERE source_id IS NOT NULL;

-- The archive of what agents save in one scope.
ALTER TABLE archives ADD COLUMN scope_id TEXT REFERENCES scopes (id) ON DELETE CASCADE;
CREATE UNIQUE INDEX archives_by_scope ON archives (scope_id) WHERE scope_id IS NOT NULL;

-- A partition of the search index that holds one scope's messages.
ALTER TABLE search_scopes ADD COLUMN scope_id TEXT REFERENCES scopes (id) ON DELETE CASCADE;
CREATE INDEX search_scopes_by_scope ON search_scopes (scope_id) WHERE scope_id IS NOT NULL;
