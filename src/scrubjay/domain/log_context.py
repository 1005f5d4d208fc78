"""What a log line is about. Whatever is logged within a run's task carries that run's ids."""

from contextvars import ContextVar

from scrubjay.domain.runs import Run

current_run: ContextVar[Run | None] = ContextVar("current_run", default=None)
