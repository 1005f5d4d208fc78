"""The HTTP API: routes, wire shapes, errors, streams and keys."""
