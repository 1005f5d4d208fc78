CREATE FUNCTION queue_message() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO unindexed_messages VALUES (new.agent_id, new.seq, new.project);
    RETURN NULL;
END $$;
CREATE TRIGGER queue_message AFTER INSERT ON messages FOR EACH ROW
WHEN (new.role IN ('user', 'assistant', 'system') AND (new.origin IS NULL OR new.origin = 'handoff'))
EXECUTE FUNCTION queue_message();

-- Terms need no parsing. A stored column, because a prefix query rechecks each row that it finds.
ALTER TABLE search_entries
ADD COLUMN lexemes tsvector GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED;
CREATE INDEX search_terms ON search_entries USING gin (lexemes) WITH (gin_pending_list_limit = 256);

-- search_vectors needs pgvector, which may come later, so it is made at start-up.
