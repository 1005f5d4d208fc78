"""Export and erasure of all that is held about one user."""
