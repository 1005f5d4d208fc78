"""Accepts, queues, commits and recovers runs."""
