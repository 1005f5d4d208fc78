"""Letta's JSON shapes: request bodies, and records as its API shows them."""
