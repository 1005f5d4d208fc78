"""An agent's life: creating, changing, declaring and deleting it, its sleep-time helper and its teams."""
