-- A chat that its platform gave a new id. With `same_memory` 0, it had a memory of its own there already.
CREATE TABLE chat_moves (
    project TEXT NOT NULL,
    channel TEXT NOT NULL,
    old_id TEXT NOT NULL,
    new_id TEXT NOT NULL,
    same_memory INTEGER NOT NULL,
    PRIMARY KEY (project, channel, old_id)
) {without_rowid};
CREATE INDEX chat_moves_by_new_id ON chat_moves (project, channel, new_id);

-- 1 for an announcement that its chat's conversation has not been told of.
ALTER TABLE outbox ADD COLUMN unread INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unread_announcements ON outbox (lane, seq) WHERE unread = 1;

-- What came with a line, such as a quote or a file, follows it in rows that have a `part`. Its text is in `line`.
ALTER TABLE backlog ADD COLUMN part TEXT;
ALTER TABLE backlog ADD COLUMN has_file INTEGER NOT NULL DEFAULT 0;

-- The message in which a chat is shown a run's reply so far. While `editing` is 1, a node may be changing it.
CREATE TABLE drafts (
    run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    message_id TEXT NOT NULL,
    editing INTEGER NOT NULL
) {without_rowid};
