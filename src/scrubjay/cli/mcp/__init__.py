"""What `scrubjay mcp` and the chat's `/mcp` share."""
