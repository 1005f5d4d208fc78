"""The routes of Letta's API."""
