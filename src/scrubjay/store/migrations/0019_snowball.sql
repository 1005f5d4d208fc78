-- Words are now stemmed by Snowball. A scope's entries up to the position `stale` get new terms in the background.
ALTER TABLE search_scopes ADD COLUMN stale BIGINT NOT NULL DEFAULT 0;
UPDATE search_scopes SET stale = size WHERE kind != 'tools';
CREATE INDEX stale_scopes ON search_scopes (seq) WHERE stale > 0;

-- The next search of tools indexes them again.
DELETE FROM search_entries WHERE tool_seq IS NOT NULL;
