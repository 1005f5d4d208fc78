"""The migrations, which `store/migrate.py` runs in order."""
