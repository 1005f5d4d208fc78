-- Runs of a lasting conversation that are deleted after a while, with their messages.
CREATE TABLE expiring_runs (run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE, ends_at BIGINT NOT NULL);
CREATE INDEX expiring_runs_by_end ON expiring_runs (ends_at);

-- Set for what expired by itself, as such tombstones would pile up without end.
ALTER TABLE tombstones ADD COLUMN ends_at BIGINT;
CREATE INDEX expiring_tombstones ON tombstones (ends_at) WHERE ends_at IS NOT NULL;
