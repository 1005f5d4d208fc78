-- `audience` is that of the conversation. `user_id` is the person in a chat who set the reminder or wrote the line.
ALTER TABLE schedules ADD COLUMN audience TEXT NOT NULL DEFAULT '';
ALTER TABLE schedules ADD COLUMN user_id TEXT;
CREATE INDEX schedules_by_audience ON schedules (audience, agent_id, source);
CREATE INDEX schedules_by_user ON schedules (user_id) WHERE user_id IS NOT NULL;

ALTER TABLE firings ADD COLUMN audience TEXT NOT NULL DEFAULT '';
CREATE INDEX firings_by_audience ON firings (audience);

ALTER TABLE outbox ADD COLUMN audience TEXT NOT NULL DEFAULT '';
CREATE INDEX outbox_by_audience ON outbox (audience);

-- A line of the owner's has a `sender_id` and no `user_id`.
ALTER TABLE backlog ADD COLUMN audience TEXT NOT NULL DEFAULT '';
ALTER TABLE backlog ADD COLUMN sender_id TEXT;
ALTER TABLE backlog ADD COLUMN user_id TEXT;
CREATE INDEX backlog_by_audience ON backlog (audience);
CREATE INDEX backlog_by_user ON backlog (user_id) WHERE user_id IS NOT NULL;

-- When a person last wrote in a session. Each audience has session keys of its own.
CREATE TABLE chat_activity (
    audience TEXT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    session_key TEXT NOT NULL,
    active_at BIGINT NOT NULL,
    PRIMARY KEY (audience, agent_id, session_key)
) {without_rowid};
CREATE INDEX chat_activity_by_agent ON chat_activity (agent_id);
INSERT INTO chat_activity SELECT '', agent_id, session_key, active_at FROM session_activity;
DROP TABLE session_activity;

ALTER TABLE pairings ADD COLUMN owner BIGINT NOT NULL DEFAULT 0;
CREATE INDEX pairings_of_owners ON pairings (seq) WHERE owner = 1;

-- Only the owner's chat is a route now, and these rows may be anybody's.
DELETE FROM last_routes;
