"""Recognises the server's owner on its own machine."""
