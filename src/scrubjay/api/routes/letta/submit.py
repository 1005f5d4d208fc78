"""Starts a turn for a request, and tells a retry from a new message."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace
from starlette.responses import Response

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.auth.access_tokens.permissions import check_send
from scrubjay.api.auth.credentials import Recheck
from scrubjay.api.errors import failure_response
from scrubjay.api.routing import Call, json_response
from scrubjay.api.sse import disconnection
from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import Busy, Invalid, Malformed, NotFound, TooMany
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Entry
from scrubjay.engine.runs.approvals import ALL_RIGHTS
from scrubjay.engine.runs.feed import RunHandle, TurnResult
from scrubjay.letta.send import SendBody, failure_of, reply_json
from scrubjay.tools.addresses import check_url, host_of

log = logging.getLogger(__name__)

MAX_KEY_CHARS = 255


class _Refusals:
    """Requests that were turned away lately. Their resend is a first try, even if a twin of theirs is under way."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}

    def add(self, fingerprint: str) -> None:
        self._times.pop(fingerprint, None)
        self._times[fingerprint] = time.monotonic()
        if len(self._times) > 10_000:
            del self._times[next(iter(self._times))]

    def take(self, fingerprint: str) -> bool:
        return fingerprint in self._times and time.monotonic() - self._times.pop(fingerprint) < 120


_refusals = _Refusals()


def key_of(call: Call, messages: Sequence[Message], otid: str | None = None) -> str | None:
    given = [*(message.otid for message in messages), otid, call.request.headers.get("idempotency-key")]
    key = next(filter(None, given), None)
    if key and len(key) > MAX_KEY_CHARS:
        raise Malformed(f"An otid or Idempotency-Key may have at most {MAX_KEY_CHARS} characters.")
    return key


async def _context(call: Call, wanted: ContextRequest, messages: Sequence[Message]) -> RunContext:
    try:
        # An answer goes on with the paused run's model, so the agent needs none of its own.
        return await call.node.contexts.build(call.store, wanted, need_model=messages[0].role != "approval")
    except (Invalid, NotFound) as error:
        if call.caller.token is None:
            raise
        log.warning("%s can't take a turn: %s", wanted.agent, error)
        raise Invalid("The agent can't take a turn. The server's log has the cause.") from None


async def submit(
    call: Call, agent_id: str, conversation_id: str | None, body: SendBody, *, blocking: bool
) -> RunHandle:
    request, messages = call.request, body.stored_messages(call.caller.decider)
    options, key = body.options(admin=call.caller.admin), key_of(call, messages, body.otid)
    if body.callback_url:
        host_of(body.callback_url)
        if options.public_only:
            await check_url(body.callback_url)
    entry: Entry = "terminal" if request.headers.get("x-scrubjay-entry") == "terminal" else "api"
    wanted = ContextRequest(
        agent_id,
        call.store.project,
        conversation_id,
        requested_model=body.override_model,
        entry=entry,
        thinking=body.thinking,
    )
    ctx, rights = await _context(call, wanted, messages), ALL_RIGHTS
    if token := call.caller.token:
        rights = check_send(token, ctx, messages, options)
        options = replace(options, shadow_tools=False)
    engine_submit = partial(call.node.engine.submit, ctx, messages, options, rights=rights)
    if key or not blocking:  # other replies start at once, so there is no telling that one was lost
        return await engine_submit(key=key)
    fingerprint = hashlib.sha256(request.scope["raw_path"] + await request.body()).hexdigest()[:32]
    resend = not _refusals.take(fingerprint) and request.headers.get("x-stainless-retry-count", "0") != "0"
    try:
        return await engine_submit(fingerprint=fingerprint, resend=resend)
    except (Busy, TooMany):
        _refusals.add(fingerprint)
        raise


async def attend(call: Call, handle: RunHandle) -> TurnResult:
    """Waits for the turn, and keeps track of whether anyone is there to receive its reply."""
    recheck = Recheck(call)
    left = asyncio.create_task(disconnection(call.request.receive))
    handle.attend(left)
    try:
        result = await handle.result()
        await recheck()
        if not left.done():
            await call.node.engine.mark_delivered(call.store, result.run)
        return result
    finally:
        left.cancel()


async def blocking_reply(call: Call, handle: RunHandle, body: SendBody) -> Response:
    result = await attend(call, handle)
    run, messages = result.run, result.messages
    if token := call.caller.token:
        run, messages = MessageFilter.run(run), MessageFilter(token).messages(messages)
    if failure := failure_of(run):
        return failure_response(failure.kind, failure.message, failure.status, run_id=run.id)
    return json_response(reply_json(run, messages, body))
