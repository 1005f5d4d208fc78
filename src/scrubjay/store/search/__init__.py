"""Queries on the search index: its partitions, entries and vectors."""
