CREATE TABLE api_keys ({record}, name TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, revoked INTEGER NOT NULL);
CREATE UNIQUE INDEX one_live_key_per_name ON api_keys (name) WHERE revoked = 0;

CREATE TABLE access_tokens (
    {record},
    digest TEXT NOT NULL UNIQUE,
    key_id TEXT REFERENCES api_keys (id) ON DELETE CASCADE,
    origin TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX access_tokens_by_project ON access_tokens (project, seq);
CREATE INDEX access_tokens_by_origin ON access_tokens (origin, expires_at);
CREATE INDEX access_tokens_by_expiry ON access_tokens (expires_at);

CREATE TABLE token_agents (
    token_id TEXT NOT NULL REFERENCES access_tokens (id) ON DELETE CASCADE,
    agent_id TEXT NOT NULL,
    PRIMARY KEY (token_id, agent_id)
) {without_rowid};
