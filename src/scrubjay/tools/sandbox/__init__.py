"""Runs code that users and models wrote, in confined child processes."""
