"""Failures of a request that we make to a Scrubjay or Letta server."""

from scrubjay.domain.errors import ScrubjayError


class Unreachable(ScrubjayError):
    """No answer came, or it broke off. The server may or may not have acted."""


class ApiError(ScrubjayError):
    """The server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
