"""A run as Letta's stream of messages."""

from collections.abc import AsyncGenerator
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from scrubjay.api.routing import Call
from scrubjay.api.sse import DONE, EventStream, frames
from scrubjay.api.turns import follow_turn
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.events import DeltaEvent, Event, Finished
from scrubjay.domain.records import new_id, now
from scrubjay.domain.runs import RunError
from scrubjay.engine.runs.handle import RunHandle
from scrubjay.letta.message_types import MessageJson, Timestamp, ToolCallDeltaMessageJson
from scrubjay.letta.messages import View, delta_json, event_json
from scrubjay.letta.send import (
    ErrorMessageJson,
    StopReasonJson,
    UsageStatisticsJson,
    error_json,
    failure_of,
    stop_json,
    usage_json,
)


class PingJson(TypedDict):
    id: str
    date: Timestamp
    message_type: Literal["ping"]
    run_id: str


RunEventJson = Annotated[
    MessageJson | ToolCallDeltaMessageJson | PingJson | StopReasonJson | UsageStatisticsJson | ErrorMessageJson,
    Meta(title="RunEvent"),
]


def _ping(run_id: str) -> PingJson:
    return {"id": new_id("ping"), "date": now().isoformat(timespec="seconds"), "message_type": "ping", "run_id": run_id}


def _frames(event: Event, run_id: str, view: View) -> bytes:
    if isinstance(event, Finished):
        run, failure = event.run, failure_of(event.run)
        last = frames([error_json(run_id, failure)], b"error") if failure else frames([usage_json(run)])
        return frames([stop_json(run)]) + last + DONE
    shown = delta_json(event, run_id, view) if isinstance(event, DeltaEvent) else event_json(event, view)
    for item in shown:
        item["seq_id"] = event.seq
    return frames(shown)


async def run_stream(
    call: Call, handle: RunHandle, view: View, *, after: int = 0, pings: bool = True
) -> EventStream[RunEventJson]:
    run_id, batches = handle.run.id, await follow_turn(call, handle, after)

    async def chunks() -> AsyncGenerator[bytes, None]:
        if pings:
            yield frames([_ping(run_id)])
        try:
            async for batch in batches:
                if batch is None:
                    yield frames([_ping(run_id)] if pings else [])
                else:
                    yield b"".join([_frames(event, run_id, view) for event in batch])
        except ScrubjayError as error:
            # The run may well go on, so there is no stop reason: the client can rejoin it.
            cause = error_json(run_id, RunError("interrupted", str(error))) | {"error_type": "stream_incomplete"}
            yield frames([cause], b"error") + DONE

    return EventStream(chunks())
