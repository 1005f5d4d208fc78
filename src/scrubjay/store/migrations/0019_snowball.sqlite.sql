-- The old terms are erased at once, because forgetting a text later erases only its current ones.
CREATE TRIGGER reindex_entry AFTER UPDATE OF terms ON search_entries BEGIN
    INSERT INTO search_terms (search_terms, rowid, terms) VALUES ('delete', old.seq, old.terms);
    INSERT INTO search_terms (rowid, terms) VALUES (new.seq, new.terms);
END;
