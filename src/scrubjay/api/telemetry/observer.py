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
from scrubjay.config.telemetry import TelemetrySettings
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Run
from scrubjay.store.sql import Store, Tx

if TYPE_CHECKING:
    from scrubjay.api.telemetry.traces import Traces

log = logging.getLogger(__name__)


class Observer:
    def __init__(self, settings: TelemetrySettings, shared: Path | None) -> None:
        """`shared` is the folder in which a server's workers pool their metrics."""
        self._settings, self.metrics = settings, Metrics(shared)
        self._traces = _start_traces(settings) if settings.traces_url else None

    @asynccontextmanager
    async def running(self, store: Store) -> AsyncIterator[None]:
        sharing = asyncio.create_task(self.metrics.share_periodically())
        tracing = self._traces and asyncio.create_task(self._traces.keep_tracing(store))
        try:
            yield
        finally:
            sharing.cancel()
            if self._traces and tracing:
                await self._traces.close()
                tracing.cancel()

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
                "cost_usd": run.usage.cost_usd,
                "seconds": round(((run.completed_at or run.created_at) - run.created_at).total_seconds(), 4),
            }
            log.info("run ended", extra={"fields": fields})


def _start_traces(settings: TelemetrySettings) -> "Traces":
    try:
        from scrubjay.api.telemetry.traces import Traces
    except ImportError as error:
        raise ConfigError("telemetry.traces_url needs an extra: pip install 'scrubjay[otel]'") from error
    return Traces(settings)
