"""Tools' JSON Schemas: read from Python source, or checked as a user or an MCP server gave them."""
