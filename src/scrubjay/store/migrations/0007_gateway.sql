CREATE TABLE schedules (
    {record},
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    conversation_id TEXT REFERENCES conversations (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    next_at BIGINT
);
CREATE INDEX schedules_by_age ON schedules (project, created_at, seq);
CREATE INDEX schedules_by_agent ON schedules (agent_id, source);
CREATE INDEX schedules_by_conversation ON schedules (conversation_id) WHERE conversation_id IS NOT NULL;
CREATE INDEX schedules_by_name ON schedules (name);
CREATE INDEX schedules_due ON schedules (next_at) WHERE next_at IS NOT NULL;

-- The log outlives a one-time schedule, which is deleted when it succeeds.
CREATE TABLE firings (
    {record},
    schedule_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    run_id TEXT
);
CREATE INDEX firings_by_age ON firings (project, created_at, seq);
CREATE INDEX firings_by_schedule ON firings (schedule_id, number);
CREATE INDEX firings_by_agent ON firings (agent_id);
CREATE INDEX firings_by_run ON firings (run_id) WHERE run_id IS NOT NULL;

-- The conversations of isolated runs, which are deleted after a while.
CREATE TABLE passing_conversations (
    conversation_id TEXT PRIMARY KEY REFERENCES conversations (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    kept BIGINT NOT NULL,
    ends_at BIGINT NOT NULL
) {without_rowid};
CREATE INDEX passing_conversations_by_end ON passing_conversations (ends_at);

CREATE TABLE outbox (
    {record},
    agent_id TEXT REFERENCES agents (id) ON DELETE CASCADE,
    run_id TEXT,
    lane TEXT NOT NULL,
    needs TEXT NOT NULL,
    status TEXT NOT NULL,
    due_at BIGINT,
    epoch BIGINT NOT NULL
);
CREATE INDEX outbox_by_age ON outbox (project, created_at, seq);
CREATE INDEX outbox_by_agent ON outbox (agent_id);
CREATE INDEX outbox_by_run ON outbox (run_id);
CREATE INDEX outbox_due ON outbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_lanes ON outbox (lane, seq) WHERE due_at IS NOT NULL;

-- Text that waits for an agent's next turn in some place: a group's chatter, or events for the heartbeat.
CREATE TABLE backlog (
    seq {serial},
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    place TEXT NOT NULL,
    line TEXT NOT NULL
);
CREATE INDEX backlog_by_place ON backlog (agent_id, place, seq);

-- The direct chat in which a known person last wrote to the agent.
CREATE TABLE last_routes (
    agent_id TEXT PRIMARY KEY REFERENCES agents (id) ON DELETE CASCADE, channel TEXT NOT NULL, chat_id TEXT NOT NULL
) {without_rowid};

-- When a person last wrote in a session. Heartbeats and jobs don't count.
CREATE TABLE session_activity (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    session_key TEXT NOT NULL,
    active_at BIGINT NOT NULL,
    PRIMARY KEY (agent_id, session_key)
) {without_rowid};

-- Runs whose request for approval was put to a chat.
CREATE TABLE questions (
    seq {serial}, run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE, place TEXT NOT NULL
);
CREATE INDEX questions_by_run ON questions (run_id);
CREATE INDEX questions_by_place ON questions (place, seq);

-- The node that holds a channel's lease is the only one that listens to it.
CREATE TABLE channel_leases (
    project TEXT NOT NULL,
    channel TEXT NOT NULL,
    node TEXT NOT NULL,
    lease_until BIGINT NOT NULL,
    state TEXT NOT NULL,
    detail TEXT,
    PRIMARY KEY (project, channel)
) {without_rowid};

CREATE TABLE seen_updates (
    project TEXT NOT NULL, id TEXT NOT NULL, created_at BIGINT NOT NULL, PRIMARY KEY (project, id)
) {without_rowid};
CREATE INDEX seen_updates_by_age ON seen_updates (created_at);

CREATE TABLE pairings ({record}, channel TEXT NOT NULL, sender_id TEXT NOT NULL, code TEXT NOT NULL, expires_at BIGINT);
CREATE UNIQUE INDEX one_pairing_per_sender ON pairings (channel, sender_id, project);
