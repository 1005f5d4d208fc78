-- The files in messages. Each goes with the first message that held it, or with the run whose inbox it waits in.
CREATE TABLE attachments (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    scope_id TEXT NOT NULL REFERENCES scopes (id) ON DELETE CASCADE,
    message_id TEXT REFERENCES messages (id) ON DELETE CASCADE,
    run_id TEXT REFERENCES runs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    size BIGINT NOT NULL
) {without_rowid};
CREATE INDEX attachments_by_scope ON attachments (scope_id);
CREATE INDEX attachments_by_message ON attachments (message_id) WHERE message_id IS NOT NULL;
CREATE INDEX attachments_by_run ON attachments (run_id) WHERE run_id IS NOT NULL;

-- One row for each form, since SQLite reads past, and writes again, all of a row's earlier columns.
-- `original`: the bytes. `text`: a document's, in UTF-8. `scaled`: the data URL that models get of an image.
CREATE TABLE attachment_contents (
    attachment_id TEXT NOT NULL REFERENCES attachments (id) ON DELETE CASCADE,
    form TEXT NOT NULL,
    data {blob} NOT NULL,
    PRIMARY KEY (attachment_id, form)
);
