"""The files that a backup holds beside the store."""
