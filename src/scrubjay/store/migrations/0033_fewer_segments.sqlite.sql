-- The full-text index's `merge` command then joins any two segments of a size, rather than waiting for four.
INSERT INTO search_terms (search_terms, rank) VALUES ('usermerge', 2);
