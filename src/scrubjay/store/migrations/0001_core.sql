CREATE TABLE scrubjay_migrations (name TEXT PRIMARY KEY);

-- Where deleted rows stood, so that their ids still work as cursors.
CREATE TABLE tombstones (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, created_at BIGINT NOT NULL, seq BIGINT NOT NULL
) {without_rowid};

CREATE TABLE agents ({record}, name TEXT NOT NULL, hidden INTEGER NOT NULL, sealed TEXT);
CREATE INDEX agents_by_age ON agents (project, created_at, seq);
CREATE INDEX agents_by_name ON agents (name, project);

CREATE TABLE agent_tags (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    tag TEXT NOT NULL,
    PRIMARY KEY (agent_id, tag)
) {without_rowid};
CREATE INDEX agent_tags_by_tag ON agent_tags (tag);

CREATE TABLE blocks ({record}, label TEXT NOT NULL);
CREATE INDEX blocks_by_age ON blocks (project, created_at, seq);

CREATE TABLE block_versions (
    {record}, block_id TEXT NOT NULL REFERENCES blocks (id) ON DELETE CASCADE, version BIGINT NOT NULL
);
CREATE UNIQUE INDEX block_versions_by_block ON block_versions (block_id, version);

CREATE TABLE agent_blocks (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    label TEXT NOT NULL,
    block_id TEXT NOT NULL REFERENCES blocks (id) ON DELETE CASCADE,
    PRIMARY KEY (agent_id, label)
) {without_rowid};
CREATE INDEX agent_blocks_by_block ON agent_blocks (block_id);

CREATE TABLE tools ({record}, name TEXT NOT NULL, tool_type TEXT NOT NULL, mcp_server_id TEXT);
CREATE UNIQUE INDEX tools_by_name ON tools (name, project);
CREATE INDEX tools_by_age ON tools (project, created_at, seq);

CREATE TABLE agent_tools (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    tool_id TEXT NOT NULL REFERENCES tools (id) ON DELETE CASCADE,
    PRIMARY KEY (agent_id, tool_id)
) {without_rowid};
CREATE INDEX agent_tools_by_tool ON agent_tools (tool_id);

CREATE TABLE conversations (
    {record},
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    session_key TEXT,
    listed INTEGER NOT NULL,
    active_at BIGINT NOT NULL,
    approval_expires_at BIGINT
);
CREATE INDEX conversations_by_age ON conversations (project, created_at, seq) WHERE listed = 1;
CREATE INDEX conversations_by_agent ON conversations (agent_id, created_at, seq);
CREATE UNIQUE INDEX one_conversation_per_session ON conversations (agent_id, session_key) WHERE session_key IS NOT NULL;
CREATE INDEX expiring_approvals ON conversations (approval_expires_at) WHERE approval_expires_at IS NOT NULL;

-- A message outlives the conversation that it was written in while a fork's log holds it.
CREATE TABLE messages (
    {record},
    agent_id TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    run_id TEXT,
    role TEXT NOT NULL,
    origin TEXT
);
CREATE INDEX messages_by_run ON messages (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX messages_by_agent ON messages (agent_id, seq);

-- left_in: the conversation's generation in which the message was no longer in the context.
CREATE TABLE log (
    conversation_id TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
    message_seq BIGINT NOT NULL REFERENCES messages (seq) ON DELETE CASCADE,
    left_in BIGINT,
    PRIMARY KEY (conversation_id, message_seq)
) {without_rowid};
CREATE INDEX log_in_context ON log (conversation_id, left_in, message_seq) WHERE left_in IS NULL;
CREATE INDEX log_by_message ON log (message_seq);

CREATE TABLE memory_views (
    conversation_id TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
    agent_id TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation_id, agent_id)
);

-- Each distinct system message and tool list, once, for the steps' traces.
CREATE TABLE prompt_heads (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    digest TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (agent_id, digest)
);

CREATE TABLE runs (
    {record},
    agent_id TEXT NOT NULL,
    conversation_id TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
    status TEXT NOT NULL,
    stop_reason TEXT,
    background INTEGER NOT NULL,
    key TEXT,
    fingerprint TEXT,
    parent_run_id TEXT,
    epoch BIGINT NOT NULL
);
CREATE INDEX runs_by_age ON runs (project, created_at, seq);
CREATE INDEX runs_by_agent ON runs (agent_id, created_at, seq);
CREATE INDEX runs_by_conversation ON runs (conversation_id, created_at, seq);
CREATE UNIQUE INDEX one_run_per_key ON runs (conversation_id, key) WHERE key IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent_run_id) WHERE parent_run_id IS NOT NULL;

-- Unfinished runs. `node` is set on the one that holds its conversation's turn.
CREATE TABLE queue (
    run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    node TEXT
) {without_rowid};
CREATE INDEX queue_by_conversation ON queue (conversation_id, position);
CREATE UNIQUE INDEX one_live_run ON queue (conversation_id) WHERE node IS NOT NULL;

-- A node's lease covers all the runs that it holds.
CREATE TABLE nodes (id TEXT PRIMARY KEY, lease_until BIGINT NOT NULL);

CREATE TABLE steps ({record}, run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE, agent_id TEXT NOT NULL);
CREATE INDEX steps_by_run ON steps (run_id);
CREATE INDEX steps_by_age ON steps (project, created_at, seq);

-- One row for each commit of a run: the events of its stream, which name their messages by id.
CREATE TABLE run_events (
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    last_seq BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (run_id, last_seq)
) {without_rowid};
CREATE INDEX run_events_by_age ON run_events (created_at);
