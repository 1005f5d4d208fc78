"""Brings facts and older messages into a turn, with no tool call."""
