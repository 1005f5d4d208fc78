"""The terminal client: the interactive chat, and `scrubjay -p`."""
