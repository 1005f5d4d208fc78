"""Reads a key or another secret without showing it."""

from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import printable


def prompt_secret(label: str) -> str:
    """Asks at the terminal. Ctrl-D cancels as Ctrl-C does."""
    from getpass import getpass

    try:
        return getpass(f"{printable(label)}: ")
    except EOFError:
        raise KeyboardInterrupt from None
    except UnicodeError:
        raise UsageError("That is not text. Paste it again.") from None
