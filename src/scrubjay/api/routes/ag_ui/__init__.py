"""AG-UI, as its `HttpAgent` calls it."""
