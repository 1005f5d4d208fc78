"""One `Adapter` for each chat platform."""
