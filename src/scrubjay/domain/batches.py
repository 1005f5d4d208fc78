"""A batch is many turns that were accepted in one commit."""

from datetime import datetime
from typing import Literal

from scrubjay.domain.records import Record


class Batch(Record, kw_only=True, frozen=True):
    run_ids: tuple[str, ...]
    waiting: frozenset[str]  # the runs that have not ended
    outcomes: frozenset[str] = frozenset()  # the statuses with which the others did
    completed_at: datetime | None = None
    callback_url: str | None = None
    public_only: bool = False  # the callback may not reach a private address

    @property
    def status(self) -> Literal["running", "cancelled", "failed", "completed"]:
        if self.waiting:
            return "running"
        return "cancelled" if "cancelled" in self.outcomes else "failed" if "failed" in self.outcomes else "completed"
