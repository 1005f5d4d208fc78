"""Letta's JSON shapes, to and from our records."""
