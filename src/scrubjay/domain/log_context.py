"""What a log line is about. Whatever is logged within a run's task carries that run's ids."""

from contextvars import ContextVar

from scrubjay.domain.masking import NO_SECRETS, SecretMask
from scrubjay.domain.runs import Run

current_run: ContextVar[Run | None] = ContextVar("current_run", default=None)
# Of the secrets that the task's agent has, which none of its errors or log lines may show.
current_mask: ContextVar[SecretMask] = ContextVar("current_mask", default=NO_SECRETS)
