"""Commands and the terminal client."""

from scrubjay.cli.entry import main

__all__ = ["main"]
