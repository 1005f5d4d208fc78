"""Lasting facts about a person, drawn from what they write."""
