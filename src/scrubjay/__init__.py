"""Scrubjay: a server, terminal client and library for AI agents that remember."""

__version__ = "0.1.0"
