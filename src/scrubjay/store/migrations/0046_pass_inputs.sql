-- The messages that an expired sleep-time pass was given. Forgetting one finds by this what the pass saved from it.
CREATE TABLE pass_inputs (
    message_seq BIGINT NOT NULL REFERENCES messages (seq) ON DELETE CASCADE,
    run_id TEXT NOT NULL,
    PRIMARY KEY (message_seq, run_id)
) {without_rowid};
CREATE INDEX pass_inputs_by_run ON pass_inputs (run_id);
