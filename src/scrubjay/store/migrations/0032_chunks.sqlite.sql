CREATE TABLE search_vectors (
    entry_seq INTEGER NOT NULL REFERENCES search_entries (seq) ON DELETE CASCADE,
    chunk INTEGER NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (entry_seq, chunk)
);
