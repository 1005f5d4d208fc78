"""Sending messages, rejoining their streams, and retrying or cancelling their runs."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.errors import ErrorResponse, run_failure_response
from scrubjay.api.lookup import conversation_of, is_stored, request_for
from scrubjay.api.routes.letta.streams import RunEventJson, run_stream
from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream
from scrubjay.api.turns import Turn, start_turn, wait_for_turn
from scrubjay.domain.errors import Conflict, Invalid, Malformed, NotFound
from scrubjay.domain.records import Value
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.engine.retry import retry
from scrubjay.letta.run_types import RunJson
from scrubjay.letta.runs import run_json
from scrubjay.letta.send import ReplyJson, SendBody, failure_of, reply_json, view_of
from scrubjay.store import runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

router = Router("/v1")


class RejoinBody(Value, frozen=True):
    starting_after: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    include_pings: bool | None = None
    agent_id: str | None = None
    run_id: str | None = None
    otid: str | None = None


class CancelBody(Value, frozen=True):
    run_ids: list[str] | None = None


Answer = ReplyJson | EventStream[RunEventJson] | ErrorResponse


def turn_of(body: SendBody, request: ContextRequest) -> Turn:
    request = replace(request, requested_model=body.override_model, thinking=body.thinking)
    return Turn(request, body.stored_messages(), body.options(), body.otid)


async def _stream(call: Call, request: ContextRequest, body: SendBody) -> EventStream[RunEventJson]:
    handle = await start_turn(call, turn_of(body, request), blocking=False)
    return await run_stream(call, handle, body, pings=body.include_pings)


async def _send(call: Call, request: ContextRequest, body: SendBody, streaming: bool) -> Answer:
    if body.stream_tokens and not streaming:
        raise Malformed("stream_tokens needs streaming to be true.")
    if streaming:
        return await _stream(call, request, body)
    handle = await start_turn(call, turn_of(body, request), blocking=True)
    run, messages = await wait_for_turn(call, handle)
    if failure := failure_of(run):
        return run_failure_response(failure, run.id)
    return reply_json(run, messages, body)


@router.post("/agents/{agent_id}/messages", users=True)
async def send_message(call: Call, agent_id: str, body: SendBody) -> Answer:
    """Runs a turn in the default conversation, and answers when it ends or, with `streaming`, as it goes."""
    return await _send(call, ContextRequest(agent_id), body, bool(body.streaming))


@router.post("/agents/{agent_id}/messages/stream", users=True)
async def stream_message(call: Call, agent_id: str, body: SendBody) -> EventStream[RunEventJson]:
    return await _stream(call, ContextRequest(agent_id), body)


@router.post("/agents/{agent_id}/messages/async", users=True)
async def send_message_async(call: Call, agent_id: str, body: SendBody) -> RunJson:
    """Answers with the run as soon as the message is on disk."""
    turn = turn_of(replace(body, background=True), ContextRequest(agent_id))
    return run_json((await start_turn(call, turn, blocking=False)).run)


@router.post("/conversations/{conversation_id}/messages", users=True)
async def send_to_conversation(call: Call, conversation_id: str, body: SendBody, agent_id: str | None = None) -> Answer:
    """Streams unless `streaming` is false."""
    conversation = await conversation_of(call, conversation_id, body.agent_id or agent_id)
    return await _send(call, request_for(conversation, call.store.project), body, body.streaming is not False)


async def _rejoin(call: Call, run: Run, body: RejoinBody) -> EventStream[RunEventJson]:
    handle, pings = call.node.inbox.follow(call.store, run), body.include_pings is not False and not run.finished
    return await run_stream(call, handle, view_of(run), after=body.starting_after or 0, pings=pings)


@router.post("/runs/{run_id}/stream", reads=True, users=True)
async def rejoin_run(call: Call, run_id: str, body: RejoinBody) -> EventStream[RunEventJson]:
    """Replays the events whose `seq_id` is above `starting_after`, then follows the run."""
    return await _rejoin(call, await RUNS.get(call.store, run_id), body)


@router.post("/conversations/{conversation_id}/stream", reads=True, users=True)
async def rejoin_conversation(
    call: Call, conversation_id: str, body: RejoinBody, agent_id: str | None = None
) -> EventStream[RunEventJson]:
    """The same for the run with this `run_id` or `otid`, or else the newest unfinished one."""
    conversation = await conversation_of(call, conversation_id, body.agent_id or agent_id)
    if body.run_id or body.otid:
        store, key = call.store, body.otid or ""
        run = await (RUNS.find(store, body.run_id) if body.run_id else runs.with_key(store, conversation.id, key))
        if run is None or run.conversation_id != conversation.id:
            raise NotFound(f"No run found for {body.run_id or f'otid={body.otid}'} in this conversation.")
        return await _rejoin(call, run, body)
    if active := await runs.unfinished(call.store, "conversation_id", conversation.id):
        return await _rejoin(call, active[-1], body)
    raise Invalid("No active runs found for this conversation.")


@router.post("/runs/{run_id}/retry", users=True)
async def retry_run(call: Call, run_id: str) -> RunJson:
    """Has a failed or cancelled run go on, without its message being sent twice. Answers with the run at once."""
    run, engine = await RUNS.get(call.store, run_id), call.node.engine
    if run.finished:
        await engine.wait_for([run.id])
    request = call.caller.paying_for(run.request)
    return run_json(await call.store.write(lambda tx: retry(tx, engine.inbox, run, request)))


def _cancelled(ended: list[Run]) -> dict[str, Literal["cancelled", "failed"]]:
    if not ended:
        raise Conflict("No active runs to cancel.")
    return {run.id: "cancelled" if run.status == "cancelled" else "failed" for run in ended}


@router.post("/agents/{agent_id}/messages/cancel", users=True)
async def cancel_agent_runs(call: Call, agent_id: str, body: CancelBody) -> dict[str, Literal["cancelled", "failed"]]:
    """Cancels these runs, or else the agent's unfinished ones and any that waits for approval in `default`.

    With a user or a token, only that audience's. An operator who names no user cancels everybody's.
    """
    own, engine = await conversation_of(call, "default", agent_id), call.node.engine

    async def reachable(tx: Tx, found: Iterable[Run]) -> set[str]:
        """The ids of the runs' conversations, as far as they are the request's audience's."""
        held = await CONVERSATIONS.by_ids(tx, {run.conversation_id for run in found})
        return {id for id, each in held.items() if call.audience is None or each.scope.base == call.scope(agent_id)}

    async def cancel(tx: Tx) -> list[Run]:
        if body.run_ids:
            named = await RUNS.by_ids(tx, body.run_ids)
            allowed = await reachable(tx, [run for run in named.values() if run.agent_id == agent_id])
            if unknown := [id for id in body.run_ids if id not in named or named[id].conversation_id not in allowed]:
                raise RUNS.missing(unknown[0])
            return await engine.cancel_runs(tx, *sorted(named, key=lambda id: named[id].created_at))
        busy = await reachable(tx, await runs.unfinished(tx, "agent_id", agent_id))
        if own.pending:
            busy.add(own.id)
        return [run for conversation_id in sorted(busy) for run in await engine.cancel_all(tx, conversation_id)]

    return _cancelled(await call.store.write(cancel))


@router.post("/conversations/{conversation_id}/cancel", users=True)
async def cancel_conversation_runs(
    call: Call, conversation_id: str, agent_id: str | None = None
) -> dict[str, Literal["cancelled", "failed"]]:
    conversation = await conversation_of(call, conversation_id, agent_id)
    if not await is_stored(call, conversation):
        return _cancelled([])
    return _cancelled(await call.store.write(lambda tx: call.node.engine.cancel_all(tx, conversation.id)))
