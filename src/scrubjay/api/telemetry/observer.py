"""Passes each request and each finished run to the metrics, the log and the traces."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.api.caller import Caller
from scrubjay.api.routing import Route
from scrubjay.api.telemetry.logs import run_fields
from scrubjay.api.telemetry.metrics import Metrics
from scrubjay.api.telemetry.settings import TelemetrySettings
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Run
from scrubjay.runtime import Node
from scrubjay.store.sql import Store, Tx

if TYPE_CHECKING:
    from scrubjay.api.telemetry.traces import Traces

log = logging.getLogger(__name__)


class Observer:
    def __init__(self, settings: TelemetrySettings, metrics: Metrics, traces: "Traces | None") -> None:
        self._settings, self.metrics, self._traces = settings, metrics, traces

    def request(self, route: Route | None, caller: Caller | None, status: int, seconds: float) -> None:
        # The route, never the path: a path can hold a token, and anyone can make up new ones.
        method, path = (route.method, route.path) if route else ("", "unmatched")
        self.metrics.count_request(method, path, status, seconds)
        if self._settings.log_requests:
            fields = {"method": method, "route": path, "status": status, "seconds": round(seconds, 4)}
            who = {"key": caller.name, "project": caller.project} if caller else {}
            log.info("request", extra={"fields": fields | who})

    async def run_ending(self, tx: Tx, run: Run, messages: Sequence[Message]) -> None:
        tx.after_commit(lambda: self._run_ended(run, messages))

    def _run_ended(self, run: Run, messages: Sequence[Message]) -> None:
        self.metrics.count_run(run)
        if self._traces:
            self._traces.record(run, messages)
        if self._settings.log_runs:
            fields = {
                **run_fields(run),
                "status": run.status,
                "stop_reason": run.stop_reason,
                "steps": run.steps,
                "input_tokens": run.usage.prompt_tokens,
                "output_tokens": run.usage.completion_tokens,
                "seconds": round(((run.completed_at or run.created_at) - run.created_at).total_seconds(), 4),
            }
            log.info("run ended", extra={"fields": fields})


def _start_traces(settings: TelemetrySettings, store: Store) -> "Traces":
    try:
        from scrubjay.api.telemetry.traces import Traces
    except ImportError as error:
        raise ConfigError("telemetry.traces_url needs an extra: pip install 'scrubjay[otel]'") from error
    return Traces(settings, store)


@asynccontextmanager
async def observing(node: Node, settings: TelemetrySettings, shared: Path | None) -> AsyncIterator[Observer]:
    """`shared` is the folder in which a server's workers pool their metrics."""
    traces = _start_traces(settings, node.store) if settings.traces_url else None
    observer = Observer(settings, Metrics(shared), traces)
    node.engine.on_finish(observer.run_ending)
    sharing = asyncio.create_task(observer.metrics.keep_sharing())
    try:
        yield observer
    finally:
        sharing.cancel()
        if traces:
            await traces.close()
