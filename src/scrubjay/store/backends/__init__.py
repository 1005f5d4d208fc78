"""The SQLite and PostgreSQL drivers."""
