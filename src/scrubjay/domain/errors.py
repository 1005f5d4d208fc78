"""Every failure that a caller can act on. The API turns each class into a status, once."""

from typing import Literal


class RollBack(Exception):
    """Ends a dry run's transaction."""


class ScrubjayError(Exception):
    """A failure whose text names the cause and can be shown to the user as it is."""


class Invalid(ScrubjayError):
    """The input is well formed but can't be used (400)."""


class Malformed(Invalid, ValueError):
    """The input has the wrong shape (422)."""


class Unauthorized(ScrubjayError):
    """No valid key (401)."""


class Forbidden(ScrubjayError):
    """The caller may not do this (403)."""


class NotFound(ScrubjayError):
    """404."""


class Conflict(ScrubjayError):
    """The present state doesn't allow it (409)."""


class Busy(Conflict):
    def __init__(self, conversation_id: str, run_id: str) -> None:
        super().__init__(f"Another request (run_id={run_id}) is currently being processed for {conversation_id}.")
        self.run_id = run_id


class ApprovalPending(Conflict):
    def __init__(self, request_id: str, *, answerable: bool = True) -> None:
        super().__init__(
            "Cannot send a new message: the agent is waiting for approval of a tool call. "
            "Please approve or deny the pending request before continuing, or cancel the run."
            if answerable
            else "An earlier request is waiting for somebody's approval, so this message was not delivered. "
            "Send it again once that has been answered."
        )
        self.request_id = request_id


class Gone(ScrubjayError):
    """It existed but is past its retention (410)."""


class TooLarge(ScrubjayError):
    """413."""


class WrongMediaType(ScrubjayError):
    """415."""


class TooMany(ScrubjayError):
    """A queue or rate limit is reached (429)."""

    def __init__(self, message: str, retry_after: float = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class NotSupported(ScrubjayError):
    """501."""


class Unavailable(ScrubjayError):
    """The store or another needed part can't serve now (503). Nothing was acknowledged."""


class ConfigError(ScrubjayError):
    """The server can't start as it is set up."""


class StoreInUse(ConfigError):
    """Another process has the SQLite file open."""


FailureKind = Literal[
    "rate_limit",
    "auth",
    "auth_permanent",
    "billing",
    "timeout",  # the provider sent nothing for too long
    "server_error",  # a 5xx, or a connection that was refused or broke
    "format",  # the provider refuses the request's content
    "model_not_found",
    "overflow",  # the prompt is larger than the model's window
    "empty",  # an answer with nothing usable in it
    "unknown",
]


class ModelError(ScrubjayError):
    """A model call failed. `status` is the provider's HTTP status, if it sent one."""

    def __init__(
        self, kind: FailureKind, message: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind: FailureKind = kind
        self.status = status
        self.retry_after = retry_after
        self.received = 0  # characters of the reply that came before the failure


class PromptRefused(ModelError):
    """No model answered, and one of them failed in a way that something in the prompt could have caused."""
