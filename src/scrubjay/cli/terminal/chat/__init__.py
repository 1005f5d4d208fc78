"""The interactive chat: its screen, line editor and slash commands."""
