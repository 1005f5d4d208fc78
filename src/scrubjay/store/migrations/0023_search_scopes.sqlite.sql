-- A message is indexed with its scope. The owner's scope has the id of its agent.
DROP TRIGGER queue_message;
ALTER TABLE unindexed_messages RENAME COLUMN agent_id TO scope_id;
CREATE TRIGGER queue_message AFTER INSERT ON messages
WHEN new.role IN ('user', 'assistant', 'system') AND (new.origin IS NULL OR new.origin = 'handoff') BEGIN
    INSERT INTO unindexed_messages VALUES (coalesce(nullif(new.scope_id, ''), new.agent_id), new.seq, new.project);
END;
