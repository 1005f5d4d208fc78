-- Searches now choose a shortlist by sign bits. A store without pgvector has no such table.
DO $$ BEGIN
    IF to_regclass('search_vectors') IS NOT NULL THEN
        ALTER TABLE search_vectors ADD COLUMN scope BIGINT, ADD COLUMN position BIGINT, ADD COLUMN signs varbit;
        UPDATE search_vectors v SET scope = e.scope, position = e.position, signs = (
            SELECT CAST(string_agg(CASE WHEN number > 0 THEN '1' ELSE '0' END, '' ORDER BY place) AS varbit)
            FROM unnest(CAST(v.vector AS real[])) WITH ORDINALITY AS dimensions (number, place)
        ) FROM search_entries e WHERE e.seq = v.entry_seq;
        ALTER TABLE search_vectors ALTER scope SET NOT NULL, ALTER position SET NOT NULL, ALTER signs SET NOT NULL;
        CREATE INDEX search_vectors_by_scope ON search_vectors (scope, position);
    END IF;
END $$;
