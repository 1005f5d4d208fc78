"""MCP: an agent's memory and the agent itself, as tools for any MCP client."""
