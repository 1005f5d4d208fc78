"""Queries that remove text for good: forgetting and deletion."""
