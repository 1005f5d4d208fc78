-- What operators have taken out of blocks. `phrases` holds hashes, not words.
CREATE TABLE block_removals (
    seq {serial},
    block_id TEXT NOT NULL REFERENCES blocks (id) ON DELETE CASCADE,
    removed_at BIGINT NOT NULL,
    phrases TEXT NOT NULL
);
CREATE INDEX block_removals_by_block ON block_removals (block_id, removed_at);

-- Blocks that an agent once held. `by_agent` is 1 while only the agent itself has removed the block or its text.
CREATE TABLE detached_blocks (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    block_id TEXT NOT NULL,
    by_agent INTEGER NOT NULL,
    removed_at BIGINT NOT NULL,
    phrases TEXT NOT NULL,
    PRIMARY KEY (agent_id, block_id)
);
CREATE INDEX detached_blocks_by_block ON detached_blocks (block_id);

-- Earlier releases kept no record of removals, so any prompt may still show one.
INSERT INTO detached_blocks (agent_id, block_id, by_agent, removed_at, phrases)
SELECT agent_id, '', 0, max(created_at) + 1, '' FROM messages
WHERE role = 'tool' AND agent_id IN (SELECT id FROM agents) GROUP BY agent_id;
DELETE FROM memory_views;
