"""Tells listeners what commits have changed."""
