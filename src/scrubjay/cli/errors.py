"""Failures of the client. `main` prints each as one line."""

from scrubjay.domain.errors import ScrubjayError

EXIT_STORE_IN_USE = 3  # of `serve`, so that whoever started it can wait for the server that has the store


class UsageError(ScrubjayError):
    """The command can't go on as it was typed (exit status 2)."""
