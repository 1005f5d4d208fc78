"""Queries that remove text for good: forgetting, deletion, and edits that take text out of blocks."""
