CREATE TABLE archives ({record}, name TEXT NOT NULL);
CREATE INDEX archives_by_age ON archives (project, created_at, seq);

CREATE TABLE agent_archives (
    agent_id TEXT PRIMARY KEY REFERENCES agents (id) ON DELETE CASCADE,
    archive_id TEXT NOT NULL REFERENCES archives (id) ON DELETE CASCADE
) {without_rowid};
CREATE INDEX agent_archives_by_archive ON agent_archives (archive_id);

CREATE TABLE folders ({record}, name TEXT NOT NULL);
CREATE UNIQUE INDEX folders_by_name ON folders (name, project);
CREATE INDEX folders_by_age ON folders (project, created_at, seq);

CREATE TABLE agent_folders (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    folder_id TEXT NOT NULL REFERENCES folders (id) ON DELETE CASCADE,
    PRIMARY KEY (agent_id, folder_id)
) {without_rowid};
CREATE INDEX agent_folders_by_folder ON agent_folders (folder_id);

CREATE TABLE files ({record}, folder_id TEXT NOT NULL REFERENCES folders (id) ON DELETE CASCADE, name TEXT NOT NULL);
CREATE UNIQUE INDEX files_by_name ON files (folder_id, name);
CREATE INDEX files_by_age ON files (folder_id, created_at, seq);

-- Files that are still to be read and indexed. `raw` is NULL if the file came as text.
CREATE TABLE uploads (
    file_id TEXT PRIMARY KEY REFERENCES files (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    leased_until BIGINT NOT NULL DEFAULT 0,
    raw {blob}
);

CREATE TABLE file_texts (file_id TEXT PRIMARY KEY REFERENCES files (id) ON DELETE CASCADE, text TEXT NOT NULL);

-- `shown` is the window as the prompt has it, so that a turn never reads a whole file.
CREATE TABLE open_files (
    agent_id TEXT NOT NULL,
    folder_id TEXT NOT NULL,
    file_id TEXT NOT NULL REFERENCES files (id) ON DELETE CASCADE,
    used_at BIGINT NOT NULL,
    first_line BIGINT,
    last_line BIGINT,
    shown TEXT NOT NULL,
    PRIMARY KEY (agent_id, file_id),
    FOREIGN KEY (agent_id, folder_id) REFERENCES agent_folders (agent_id, folder_id) ON DELETE CASCADE
);
CREATE INDEX open_files_by_file ON open_files (file_id);

-- A passage is a memory in an archive or a chunk of a file.
CREATE TABLE passages (
    {record},
    archive_id TEXT REFERENCES archives (id) ON DELETE CASCADE,
    file_id TEXT REFERENCES files (id) ON DELETE CASCADE
);
CREATE INDEX passages_by_archive ON passages (archive_id, created_at, seq) WHERE archive_id IS NOT NULL;
CREATE INDEX passages_by_file ON passages (file_id) WHERE file_id IS NOT NULL;

CREATE TABLE passage_tags (
    passage_seq BIGINT NOT NULL REFERENCES passages (seq) ON DELETE CASCADE,
    tag TEXT NOT NULL,
    PRIMARY KEY (passage_seq, tag)
) {without_rowid};
CREATE INDEX passage_tags_by_tag ON passage_tags (tag);

CREATE TABLE agent_groups ({record}, manager_id TEXT REFERENCES agents (id) ON DELETE CASCADE, kind TEXT NOT NULL);
CREATE INDEX agent_groups_by_manager ON agent_groups (manager_id);
CREATE INDEX agent_groups_by_age ON agent_groups (project, created_at, seq);
