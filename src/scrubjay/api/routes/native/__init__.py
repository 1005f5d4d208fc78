"""Scrubjay's own routes. Those under /v1 follow the style of Letta's."""
