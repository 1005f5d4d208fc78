"""Finds skills, and decides which of them an agent gets."""
