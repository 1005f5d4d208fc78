"""An agent's life: creating, changing, declaring and deleting it, and what it holds and works with."""
