"""Chat and embedding models that run on this computer, in child processes."""
