"""OpenTelemetry traces, named by the GenAI conventions.

A run's spans are made from its stored steps after it has ended. So the turn pays nothing for them, and a run that
changed nodes still gives one whole trace. They hold names, counts and times, and no message or tool argument.
"""

import asyncio
import logging
import random
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context

from scrubjay import __version__
from scrubjay.config.telemetry import TelemetrySettings
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.messages import Message
from scrubjay.domain.prompts import Usage
from scrubjay.domain.runs import Run, Step
from scrubjay.letta.runs import nanos
from scrubjay.store.agents import AGENTS
from scrubjay.store.runs import steps_of
from scrubjay.store.sql import Store

log = logging.getLogger(__name__)

_MAX_PENDING = 1000
_trace_id: ContextVar[int] = ContextVar("trace_id")


class _RunIds(RandomIdGenerator):
    """A trace's id is its run's UUID, so a log line or a reply leads straight to the trace."""

    def generate_trace_id(self) -> int:
        return _trace_id.get()


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
    }


class Traces:
    def __init__(self, settings: TelemetrySettings) -> None:
        self._sample = settings.traces_sample
        resource = Resource.create({"service.name": settings.service_name, "service.version": __version__})
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=_RunIds())
        exporter = OTLPSpanExporter(endpoint=settings.traces_url, timeout=5)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("scrubjay", __version__)
        self._pending: asyncio.Queue[tuple[Run, Sequence[Message]]] = asyncio.Queue(_MAX_PENDING)

    def record(self, run: Run, messages: Sequence[Message]) -> None:
        if random.random() < self._sample and not self._pending.full():
            self._pending.put_nowait((run, messages))

    async def keep_tracing(self, store: Store) -> None:
        while True:
            run, messages = await self._pending.get()
            try:
                await self._trace(store.within(run.request.project), run, messages)
            except Exception:
                log.exception("%s has no trace", run.id)
            self._pending.task_done()

    async def _trace(self, store: Store, run: Run, messages: Sequence[Message]) -> None:
        try:
            steps, agent = await steps_of(store, run.id), await AGENTS.find(store, run.agent_id)
        except ScrubjayError as error:
            log.debug("%s has no trace: %s", run.id, error)
            return
        _trace_id.set(UUID(run.id.removeprefix("run-")).int)
        name = agent.name if agent else run.agent_id
        attributes = {
            "gen_ai.agent.id": run.agent_id,
            "gen_ai.agent.name": name,
            "gen_ai.conversation.id": run.conversation_id,
            "scrubjay.run.id": run.id,
            "scrubjay.run.entry": run.request.entry,
            "scrubjay.run.stop_reason": run.stop_reason or "",
            "scrubjay.run.recoveries": run.recoveries,
            "scrubjay.project": run.request.project,
            **({"gen_ai.provider.name": steps[0].model.partition("/")[0]} if steps else {}),
            **_usage(run.usage),
        }
        times = nanos(run.created_at), nanos(run.completed_at or run.created_at)
        root = self._span("invoke_agent", name, Context(), times, attributes, run.error.kind if run.error else None)
        for step in steps:
            self._add_step(set_span_in_context(root), step, messages)

    def _add_step(self, parent: Context, step: Step, messages: Sequence[Message]) -> None:
        provider, _, model = step.model.partition("/")
        own = [message for message in messages if message.step_id == step.id]
        # The reply's date is the end of the call. Before the call came the prompt, and perhaps a compaction.
        answered = nanos(own[0].created_at if own else step.created_at)
        attributes = {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.conversation.id": step.conversation_id,
            "scrubjay.step.id": step.id,
            **_usage(step.usage),
        }
        times = answered - step.model_ns, answered
        self._span("chat", model, parent, times, attributes, step.error.kind if step.error else None)
        # A step's tools are timed together.
        for result in (result for message in own for result in message.results):
            named = {"gen_ai.tool.name": result.name, "gen_ai.tool.call.id": result.call_id}
            times = answered, answered + step.tools_ns
            self._span("execute_tool", result.name, parent, times, named, None if result.ok else "tool_error")

    def _span(
        self,
        operation: str,
        subject: str,
        parent: Context,
        times: tuple[int, int],
        attributes: dict[str, Any],
        error: str | None,
    ) -> Span:
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        attributes = {"gen_ai.operation.name": operation, **attributes, **({"error.type": error} if error else {})}
        span = self._tracer.start_span(f"{operation} {subject}", parent, kind, attributes, start_time=times[0])
        if error:
            span.set_status(StatusCode.ERROR)
        span.end(max(times))
        return span

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._pending.join(), 5)
        await asyncio.to_thread(self._provider.shutdown)
