"""Reads agents from a running Letta server."""
