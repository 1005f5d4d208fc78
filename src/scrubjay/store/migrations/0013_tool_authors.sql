-- Earlier releases didn't record who added a tool. In a project that has had a key which could, it counts as the key's.
UPDATE tools SET data = '{"public_only":true,' || substr(data, 2)
WHERE data LIKE '%"source_code":"%' AND project IN (SELECT project FROM api_keys WHERE data LIKE '%"rights":"full"%');
