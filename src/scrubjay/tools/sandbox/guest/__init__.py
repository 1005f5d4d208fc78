"""What runs in the worker and its children. It is imported as a top-level package, and imports nothing of Scrubjay."""
