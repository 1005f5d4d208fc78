CREATE TABLE project_secrets ({record}, name TEXT NOT NULL, sealed TEXT);
CREATE UNIQUE INDEX project_secrets_by_name ON project_secrets (project, name);
