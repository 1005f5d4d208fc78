"""Keeps a conversation in step with a front end that holds the history itself."""
