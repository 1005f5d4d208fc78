"""Opens a store and wires the parts together."""
