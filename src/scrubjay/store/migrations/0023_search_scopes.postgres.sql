-- A message is indexed with its scope. The owner's scope has the id of its agent.
ALTER TABLE unindexed_messages RENAME COLUMN agent_id TO scope_id;
CREATE OR REPLACE FUNCTION queue_message() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO unindexed_messages VALUES (coalesce(nullif(new.scope_id, ''), new.agent_id), new.seq, new.project);
    RETURN NULL;
END $$;
