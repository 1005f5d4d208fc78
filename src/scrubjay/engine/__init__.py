"""The loop, each conversation's queue, recovery and navigation."""
