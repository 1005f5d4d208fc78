-- The check of a commit that is one statement. Behind a pooler, that statement has none of a session's settings.
CREATE FUNCTION commit_only_if(unchanged boolean) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    IF unchanged IS NOT TRUE THEN
        RAISE serialization_failure USING MESSAGE = 'The conversation has changed, so Scrubjay will try again.';
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- Such a commit learns of a newly waiting run from the version of the conversation's row. A run that starts at once
-- needs no new version, as the index one_live_run refuses a second.
CREATE FUNCTION touch_conversation() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE conversations SET active_at = active_at WHERE id = new.conversation_id;
    RETURN NULL;
END $$;
CREATE TRIGGER touch_conversation AFTER INSERT ON queue FOR EACH ROW WHEN (new.node IS NULL)
EXECUTE FUNCTION touch_conversation();
