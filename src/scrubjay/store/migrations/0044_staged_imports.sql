-- An import that is being written, published or taken back. Only one at a time has a `target`, which is an agent or a
-- scope. With `leased_until` 0 it has been given up.
CREATE TABLE imports (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    target TEXT NOT NULL UNIQUE,
    published INTEGER NOT NULL DEFAULT 0,
    leased_until BIGINT NOT NULL
) {without_rowid};

-- `scope_id` is where the message is to be indexed, if at all.
CREATE TABLE staged_messages (
    message_seq BIGINT PRIMARY KEY,
    import_id TEXT NOT NULL REFERENCES imports (id),
    scope_id TEXT
) {without_rowid};
CREATE INDEX staged_messages_by_import ON staged_messages (import_id, message_seq);
