-- Words are split by new rules, so entries get new terms in the background. Each chunk of a text now has a vector.
UPDATE search_scopes SET stale = size WHERE kind != 'tools';
UPDATE search_scopes SET embedded = 0, generation = generation + 1;

-- The next search of tools indexes them again.
DELETE FROM search_entries WHERE tool_seq IS NOT NULL;

-- On PostgreSQL it is made again at start-up, if there is pgvector.
DROP TABLE IF EXISTS search_vectors;
