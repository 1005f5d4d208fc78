-- The approval request that a conversation waits on.
ALTER TABLE conversations ADD COLUMN approval_id TEXT;
UPDATE conversations SET approval_id = data ->> '$.pending.message_id' WHERE data ->> 'pending' IS NOT NULL;
CREATE INDEX waiting_approvals ON conversations (project, approval_id) WHERE approval_id IS NOT NULL;
