"""The stream that tells a project's clients what has changed."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import TypedDict

from scrubjay.api.auth.credentials import RECHECK_SECONDS, Recheck
from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream, frames
from scrubjay.domain.changes import ADMIN_KINDS, Change
from scrubjay.domain.errors import Malformed, ScrubjayError

router = Router()

HEARTBEAT_SECONDS = 15.0


class ChangesJson(TypedDict):
    changes: Sequence[Change]


@router.get("/v1/changes")
async def stream_changes(call: Call) -> EventStream[ChangesJson]:
    """Server-sent events with the kinds and ids of what changes. The first names every kind."""
    if "text/event-stream" not in call.request.headers.get("accept", ""):
        raise Malformed("This is a stream that doesn't end. Ask for it with `Accept: text/event-stream`.")

    async def events() -> AsyncGenerator[bytes, None]:
        recheck = Recheck(call)
        # A client finds out why the stream ended when it asks again.
        with call.node.db.changes.subscribe(call.store.project) as subscription, suppress(ScrubjayError):
            while not subscription.ended:
                changes = await subscription.take(HEARTBEAT_SECONDS)
                await recheck()
                yield frames(
                    [ChangesJson(changes=[c for c in changes if call.caller.admin or c.kind not in ADMIN_KINDS])]
                )
                await asyncio.sleep(RECHECK_SECONDS + 0.01)  # a burst becomes one event, and each event gets its check

    return EventStream(events())
