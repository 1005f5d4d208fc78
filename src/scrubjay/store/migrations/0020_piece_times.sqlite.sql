-- Streamed pieces that were stored without the time when they began get that of their commit.
UPDATE run_events SET data = (
    SELECT json_group_array(json(
        iif(value ->> 0 = 'pieces' AND json_array_length(value) = 7, json_insert(value, '$[#]', created_at), value)
    ) ORDER BY key) FROM json_each(data)
) WHERE data LIKE '%["pieces",%';
