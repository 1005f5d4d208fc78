CREATE TABLE identities ({record}, identifier_key TEXT NOT NULL, project_label TEXT NOT NULL);
CREATE UNIQUE INDEX identities_by_key ON identities (project, identifier_key, project_label);
CREATE INDEX identities_by_age ON identities (project, created_at, seq);

CREATE TABLE agent_identities (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    identity_id TEXT NOT NULL REFERENCES identities (id) ON DELETE CASCADE,
    PRIMARY KEY (agent_id, identity_id)
) {without_rowid};
CREATE INDEX agent_identities_by_identity ON agent_identities (identity_id);

CREATE TABLE block_identities (
    block_id TEXT NOT NULL REFERENCES blocks (id) ON DELETE CASCADE,
    identity_id TEXT NOT NULL REFERENCES identities (id) ON DELETE CASCADE,
    PRIMARY KEY (block_id, identity_id)
) {without_rowid};
CREATE INDEX block_identities_by_identity ON block_identities (identity_id);

CREATE TABLE templates ({record}, name TEXT NOT NULL);
CREATE UNIQUE INDEX templates_by_name ON templates (project, name);

-- Version 0 is the working copy.
CREATE TABLE template_versions (
    {record}, template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE, version BIGINT NOT NULL
);
CREATE UNIQUE INDEX template_versions_by_template ON template_versions (template_id, version);

-- Which of its template's agents an agent was made from, and with which variables.
CREATE TABLE template_agents (
    agent_id TEXT PRIMARY KEY REFERENCES agents (id) ON DELETE CASCADE,
    template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE,
    place BIGINT NOT NULL,
    variables TEXT NOT NULL
);
CREATE INDEX template_agents_by_template ON template_agents (template_id);

CREATE TABLE batches ({record});
CREATE INDEX batches_by_age ON batches (project, created_at, seq);
