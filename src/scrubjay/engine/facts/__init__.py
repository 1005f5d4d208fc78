"""Extracts facts from what people write, apart from their turns."""
