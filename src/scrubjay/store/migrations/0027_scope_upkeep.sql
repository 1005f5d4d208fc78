-- The turns of one scope that no sleep-time pass has read yet. The owner's are in the agent's group.
CREATE TABLE sleeptime_backlogs ({record}, scope_id TEXT NOT NULL REFERENCES scopes (id) ON DELETE CASCADE);
CREATE INDEX sleeptime_backlogs_by_scope ON sleeptime_backlogs (scope_id);

-- What a scope's value held when its block was deleted. `phrases` holds hashes, not words.
CREATE TABLE scope_removals (
    seq {serial},
    scope_id TEXT NOT NULL REFERENCES scopes (id) ON DELETE CASCADE,
    block_id TEXT NOT NULL,
    removed_at BIGINT NOT NULL,
    phrases TEXT NOT NULL
);
CREATE INDEX scope_removals_by_scope ON scope_removals (scope_id, removed_at);
CREATE INDEX scope_removals_by_block ON scope_removals (block_id);
