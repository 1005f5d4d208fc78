"""Chat platforms behind one adapter interface."""
