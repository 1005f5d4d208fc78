"""Backup and restore, the integrity check, and the move from SQLite to PostgreSQL."""
