"""The routes, in one folder for each protocol."""
