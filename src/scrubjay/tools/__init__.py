"""Built-in tools, the Python sandbox and MCP."""
