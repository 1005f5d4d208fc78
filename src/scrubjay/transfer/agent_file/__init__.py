"""Reads and writes agent files (.af)."""
