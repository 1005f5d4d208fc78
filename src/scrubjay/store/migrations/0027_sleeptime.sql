-- The turns of one scope that no sleep-time pass has read yet. The owner's are in the agent's group.
CREATE TABLE sleeptime_backlogs ({record}, scope_id TEXT NOT NULL REFERENCES scopes (id) ON DELETE CASCADE);
CREATE INDEX sleeptime_backlogs_by_scope ON sleeptime_backlogs (scope_id);
