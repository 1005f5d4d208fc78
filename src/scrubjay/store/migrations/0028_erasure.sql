-- A head shows a scope's memory, so it goes with that scope. NULL where its conversation's is.
ALTER TABLE prompt_heads ADD COLUMN scope_id TEXT REFERENCES scopes (id) ON DELETE CASCADE;
CREATE INDEX prompt_heads_by_scope ON prompt_heads (scope_id) WHERE scope_id IS NOT NULL;

-- What the statistics need of erased users' runs.
CREATE TABLE erased_runs (
    project TEXT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    status TEXT NOT NULL,
    ms BIGINT,
    prompt_tokens BIGINT NOT NULL,
    completion_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL
);
CREATE INDEX erased_runs_by_age ON erased_runs (project, created_at);
CREATE INDEX erased_runs_by_agent ON erased_runs (agent_id, created_at);

-- A hash of each id that was erased, so that a restore can erase it again in an older backup.
CREATE TABLE erasures (id TEXT PRIMARY KEY, project TEXT NOT NULL, digest TEXT NOT NULL) {without_rowid};
