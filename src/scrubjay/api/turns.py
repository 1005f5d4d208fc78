"""Starts and follows a turn for a request, in any protocol.

A route makes a `Turn` of its request, and gives the run's result or events its own shape. What depends on the caller
happens here: rights, idempotency keys, resends, and what an access token may see.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.auth.access_tokens.permissions import check_send
from scrubjay.api.auth.credentials import Recheck
from scrubjay.api.disconnects import OnLeave, disconnection
from scrubjay.api.routing import Call
from scrubjay.context.run_context import RunContext
from scrubjay.domain.chats import NO_MOVE, ChatMove
from scrubjay.domain.errors import Busy, Gone, Invalid, Malformed, NotFound, ScrubjayError, TooMany, Unavailable
from scrubjay.domain.events import Event, MessageEvent
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Entry, Run, TurnOptions
from scrubjay.engine.runs.approvals import ALL_RIGHTS
from scrubjay.engine.runs.handle import RunHandle
from scrubjay.store import attachments, events
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx
from scrubjay.tools.addresses import check_url, host_of

log = logging.getLogger(__name__)

MAX_KEY_CHARS = 255
PING_SECONDS = 20


class Turn(NamedTuple):
    request: ContextRequest
    messages: Sequence[Message]
    options: TurnOptions
    key: str | None = None  # for idempotency; a message's otid comes before it, and the request's header after
    move: ChatMove = NO_MOVE


class _RecentRefusals:
    """A resend of a refused request counts as a first try, even if an identical request is running."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}

    def add(self, fingerprint: str) -> None:
        self._times.pop(fingerprint, None)
        self._times[fingerprint] = time.monotonic()
        if len(self._times) > 10_000:
            del self._times[next(iter(self._times))]

    def take(self, fingerprint: str) -> bool:
        return fingerprint in self._times and time.monotonic() - self._times.pop(fingerprint) < 120


_refusals = _RecentRefusals()


async def check_callback_url(call: Call, url: str) -> None:
    """Only the admin may name a private address."""
    host_of(url)
    if not call.caller.admin:
        await check_url(url)


def for_caller(call: Call, turn: Turn) -> Turn:
    """The turn with the caller's project and rights, and its final idempotency key."""
    caller = call.caller
    given = [*(message.otid for message in turn.messages), turn.key, call.request.headers.get("idempotency-key")]
    key = next(filter(None, given), None)
    if key and len(key) > MAX_KEY_CHARS:
        raise Malformed(f"An otid or Idempotency-Key may have at most {MAX_KEY_CHARS} characters.")
    entry: Entry = "terminal" if call.request.headers.get("x-scrubjay-entry") == "terminal" else "api"
    audience = call.audience if turn.request.audience is None else turn.request.audience
    return Turn(
        replace(caller.paying_for(turn.request), project=caller.project, entry=entry, audience=audience),
        [replace(each, decided_by=caller.decider) if each.role == "approval" else each for each in turn.messages],
        replace(turn.options, public_only=not caller.admin),
        key,
        turn.move,
    )


async def context_for(call: Call, wanted: ContextRequest, messages: Sequence[Message]) -> RunContext:
    try:
        # An answer goes on with the paused run's model, so the agent needs none of its own.
        return await call.node.contexts.build(call.store, wanted, need_model=messages[0].role != "approval")
    except (Invalid, NotFound) as error:
        if call.caller.token is None:
            raise
        log.warning("%s can't take a turn: %s", wanted.agent, error)
        raise Invalid("The agent can't take a turn. The server's log has the cause.") from None


def is_retry(call: Call) -> bool:
    """Whether an SDK is sending the request again by itself."""
    return call.request.headers.get("x-stainless-retry-count", "0") != "0"


async def start_turn(call: Call, turn: Turn, *, blocking: bool) -> RunHandle:
    """`blocking` says that the response waits for the result, so a client that lost it may send the request again."""
    request, (wanted, messages, options, key, move) = call.request, for_caller(call, turn)
    if options.callback_url:
        await check_callback_url(call, options.callback_url)
    ctx, rights = await context_for(call, wanted, messages), ALL_RIGHTS
    if token := call.caller.token:
        told = options.client_instructions
        options = replace(options, shadow_tools=False, client_instructions="", user_instructions=told)
        rights = check_send(token, ctx, messages, options)
    messages = await call.node.attachments.read_all(ctx, messages)
    engine_submit = partial(call.node.engine.submit, ctx, messages, options, rights=rights, move=move)
    if key or not blocking:  # other responses start at once, so a lost one can't be detected
        return await engine_submit(key=key)
    sent = (ctx.scope.audience.encode(), request.scope["raw_path"], await request.body())
    fingerprint = hashlib.sha256(b"\0".join(sent)).hexdigest()[:32]
    resend = not _refusals.take(fingerprint) and is_retry(call)
    try:
        return await engine_submit(fingerprint=fingerprint, resend=resend)
    except (Busy, TooMany):
        _refusals.add(fingerprint)
        raise


def cancel_on_leave(call: Call, handle: RunHandle) -> OnLeave:
    """For a protocol whose clients stop a turn by closing the connection. A pause for approval stays."""

    async def cancel(tx: Tx) -> None:
        await CONVERSATIONS.lock(tx, handle.run.conversation_id)
        if not (await RUNS.get(tx, handle.run.id)).finished:
            await call.node.engine.cancel_runs(tx, handle.run.id)
            await RUNS.update(tx, replace(await RUNS.get(tx, handle.run.id), fingerprint=None))  # a resend starts anew

    async def on_leave() -> None:
        with suppress(NotFound, Unavailable):
            await call.store.write(cancel)

    return on_leave


async def wait_for_turn(
    call: Call, handle: RunHandle, on_leave: OnLeave | None = None
) -> tuple[Run, Sequence[Message]]:
    """The ended run and its messages. They count as delivered if the client is still connected."""
    recheck = Recheck(call)
    left = asyncio.create_task(disconnection(call.request.receive, on_leave))
    handle.attend(left)
    try:
        result = await handle.result()
        await recheck()
        if not left.done():
            await call.node.engine.mark_delivered(call.store, result.run)
    finally:
        left.cancel()
    messages = await attachments.with_images(call.store, result.messages)
    if token := call.caller.token:
        return MessageFilter.run(result.run), MessageFilter(token).messages(messages)
    return result.run, messages


async def follow_turn(call: Call, handle: RunHandle, after: int = 0) -> AsyncIterator[Sequence[Event] | None]:
    """The run's events above the number `after`, in batches. None, after a silence, calls for a ping.

    It raises Gone at once if they have expired. The batches raise if the store or the caller's key fails meanwhile.
    """
    run = handle.run
    if run.finished and run.steps and run.last_seq > after and not await events.kept(call.store, run.id):
        raise Gone(f"The stream of {run.id} has expired. Its messages are at /v1/runs/{run.id}/messages.")
    return _batches(call, handle, after)


async def _with_images(call: Call, event: Event) -> Event:
    if not (isinstance(event, MessageEvent) and event.aspect == "results"):
        return event
    return replace(event, message=(await attachments.with_images(call.store, [event.message]))[0])


async def _batches(call: Call, handle: RunHandle, after: int) -> AsyncIterator[Sequence[Event] | None]:
    token, recheck = call.caller.token, Recheck(call)
    try:
        async for batch in handle.batches(after, PING_SECONDS):
            await recheck()
            if batch := [await _with_images(call, event) for event in batch or ()]:
                yield MessageFilter(token).events(batch) if token else batch
            else:
                yield None
    except ScrubjayError:
        if token:
            raise Unavailable("The stream was interrupted. Rejoin it.") from None
        raise
