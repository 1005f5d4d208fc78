"""Records, ids, errors and pure rules. No I/O."""
