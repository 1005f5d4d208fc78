ALTER TABLE agents ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX agents_by_change ON agents (project, updated_at, seq);

ALTER TABLE agent_tags ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
DROP INDEX agent_tags_by_tag;
CREATE INDEX agent_tags_by_tag ON agent_tags (project, tag);

-- How each agent's newest run ended. A table of its own, so that a turn neither rewrites nor locks the agent's row.
CREATE TABLE last_runs (
    id TEXT PRIMARY KEY REFERENCES agents (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    seq BIGINT NOT NULL,
    completed_at BIGINT NOT NULL DEFAULT 0,
    duration_ms BIGINT,
    stop_reason TEXT
) {without_rowid};
CREATE INDEX last_runs_by_time ON last_runs (project, completed_at, seq);

ALTER TABLE blocks ADD COLUMN hidden INTEGER NOT NULL DEFAULT 0;
CREATE INDEX blocks_by_label ON blocks (label, project, created_at, seq);

CREATE TABLE block_tags (
    block_id TEXT NOT NULL REFERENCES blocks (id) ON DELETE CASCADE,
    tag TEXT NOT NULL,
    project TEXT NOT NULL,
    PRIMARY KEY (block_id, tag)
) {without_rowid};
CREATE INDEX block_tags_by_tag ON block_tags (project, tag);

CREATE INDEX steps_by_agent ON steps (agent_id, created_at, seq);
