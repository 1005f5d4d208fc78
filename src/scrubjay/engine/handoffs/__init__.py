"""Hands a conversation from one agent to another."""
