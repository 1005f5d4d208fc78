-- Unlogged, so that counting a request waits for no disk. A crash merely refills every key's allowance.
CREATE UNLOGGED TABLE key_rates (key_id TEXT PRIMARY KEY, full_at DOUBLE PRECISION NOT NULL);
