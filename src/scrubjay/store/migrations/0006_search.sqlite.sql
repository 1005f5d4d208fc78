CREATE TRIGGER queue_message AFTER INSERT ON messages
WHEN new.role IN ('user', 'assistant', 'system') AND (new.origin IS NULL OR new.origin = 'handoff') BEGIN
    INSERT INTO unindexed_messages VALUES (new.agent_id, new.seq, new.project);
END;

CREATE VIRTUAL TABLE search_terms USING fts5 (
    terms, content = search_entries, content_rowid = seq, tokenize = ascii, detail = none, columnsize = 0
);
CREATE TRIGGER unindex_entry AFTER DELETE ON search_entries BEGIN
    INSERT INTO search_terms (search_terms, rowid, terms) VALUES ('delete', old.seq, old.terms);
END;

CREATE TABLE search_vectors (
    entry_seq INTEGER PRIMARY KEY REFERENCES search_entries (seq) ON DELETE CASCADE, vector BLOB NOT NULL
);
