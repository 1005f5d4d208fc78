"""Erases text, with the copies that the server made of it."""
