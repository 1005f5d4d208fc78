"""The interactive chat. It writes to the terminal's own scrollback, and redraws only the last few lines."""
