"""Stops the runs of something that is about to be deleted."""

from collections.abc import Iterable
from contextlib import suppress

from scrubjay.api.routing import Call
from scrubjay.domain.errors import NotFound


async def cancel_runs(call: Call, run_ids: Iterable[str]) -> None:
    for run_id in run_ids:
        with suppress(NotFound):  # another request deleted it first
            await call.runtime.engine.cancel(call.store, run_id)
