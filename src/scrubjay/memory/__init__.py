"""Prompt rendering, compaction, search and files."""
