-- The approval request that a conversation waits on.
ALTER TABLE conversations ADD COLUMN approval_id TEXT COLLATE "C";
UPDATE conversations SET approval_id = CAST(data AS jsonb) -> 'pending' ->> 'message_id' WHERE data LIKE '%"pending"%';
CREATE INDEX waiting_approvals ON conversations (project, approval_id) WHERE approval_id IS NOT NULL;
