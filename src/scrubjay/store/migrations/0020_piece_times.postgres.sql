-- Streamed pieces that were stored without the time when they began get that of their commit.
UPDATE run_events SET data = (
    SELECT '[' || string_agg(
        CASE WHEN e::text LIKE '["pieces",%]]' THEN left(e::text, -1) || ',' || created_at || ']' ELSE e::text END,
        ',' ORDER BY n
    ) || ']' FROM json_array_elements(data::json) WITH ORDINALITY AS entries (e, n)
) WHERE data LIKE '%["pieces",%';
