"""A run as Letta's stream of messages."""

from collections.abc import AsyncGenerator

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.auth.credentials import Recheck
from scrubjay.api.routing import Call
from scrubjay.api.sse import DONE, EventStream, frames
from scrubjay.domain.errors import Gone, ScrubjayError
from scrubjay.domain.events import DeltaEvent, Event, Finished
from scrubjay.domain.records import Json, new_id, now
from scrubjay.domain.runs import Run, RunError
from scrubjay.engine.runs.feed import RunHandle
from scrubjay.letta.messages import View, aspect_json, piece_json
from scrubjay.letta.send import error_json, failure_of, stop_json, usage_json
from scrubjay.store import events
from scrubjay.store.sql import Sql

PING_SECONDS = 20


def _ping(run_id: str) -> Json:
    return {"id": new_id("ping"), "date": now().isoformat(timespec="seconds"), "message_type": "ping", "run_id": run_id}


def _frames(event: Event, run_id: str, view: View) -> bytes:
    if isinstance(event, Finished):
        run, failure = event.run, failure_of(event.run)
        last = frames([error_json(run_id, failure)], b"error") if failure else frames([usage_json(run)])
        return frames([stop_json(run)]) + last + DONE
    if isinstance(event, DeltaEvent):
        shown = piece_json(event, run_id, view)
    else:
        shown = [] if event.streamed else aspect_json(event.message, event.aspect, view)
    for item in shown:
        item["seq_id"] = event.seq
    return frames(shown)


async def _chunks(call: Call, handle: RunHandle, view: View, after: int, pings: bool) -> AsyncGenerator[bytes, None]:
    run_id, token, recheck = handle.run.id, call.caller.token, Recheck(call)
    if pings:
        yield frames([_ping(run_id)])
    try:
        async for batch in handle.batches(after, PING_SECONDS):
            await recheck()
            if batch:
                shown = MessageFilter(token).events(batch) if token else batch
                yield b"".join([_frames(event, run_id, view) for event in shown])
            else:
                yield frames([_ping(run_id)] if pings else [])
    except ScrubjayError as error:
        # The run may well go on, so there is no stop reason: the client can rejoin it.
        reason = "The stream was interrupted. Rejoin it." if token else str(error)
        cause = error_json(run_id, RunError("interrupted", reason)) | {"error_type": "stream_incomplete"}
        yield frames([cause], b"error") + DONE


async def check_kept(sql: Sql, run: Run, after: int = 0) -> None:
    """Without its events, an ended run would be replayed as one that said nothing."""
    if run.finished and run.steps and run.last_seq > after and not await events.kept(sql, run.id):
        raise Gone(f"The stream of {run.id} has expired. Its messages are at /v1/runs/{run.id}/messages.")


def run_stream(call: Call, handle: RunHandle, view: View, *, after: int = 0, pings: bool = True) -> EventStream:
    return EventStream(_chunks(call, handle, view, after, pings))
