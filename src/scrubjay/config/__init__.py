"""Reads and checks scrubjay.toml."""
