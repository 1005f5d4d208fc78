CREATE TABLE mcp_servers ({record}, name TEXT NOT NULL, sealed TEXT);
CREATE UNIQUE INDEX mcp_servers_by_name ON mcp_servers (project, name);

CREATE INDEX tools_by_mcp_server ON tools (mcp_server_id) WHERE mcp_server_id IS NOT NULL;
