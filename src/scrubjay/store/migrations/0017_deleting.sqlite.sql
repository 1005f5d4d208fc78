-- Without this, the full-text index keeps a deleted entry's terms until its next merge. `optimize` drops those so far.
INSERT INTO search_terms (search_terms, rank) VALUES ('secure-delete', 1);
INSERT INTO search_terms (search_terms) VALUES ('optimize');
