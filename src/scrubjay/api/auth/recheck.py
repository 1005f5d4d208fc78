"""Ends a reply that takes its time, once its caller's key or token has ended."""

import time

from scrubjay.api.auth.gate import check_live, live_token
from scrubjay.api.routing import Call
from scrubjay.store.keys import KEYS

GOOD_FOR_SECONDS = 0.25  # so that a quick turn costs no query, and a stream not one for each word


class Recheck:
    """Call it before sending a run's output. It raises Unauthorized."""

    def __init__(self, call: Call) -> None:
        self._caller, self._store, self._checked = call.caller, call.store, time.monotonic()

    async def __call__(self) -> None:
        if time.monotonic() - self._checked < GOOD_FOR_SECONDS:
            return
        self._checked = time.monotonic()
        if self._caller.token:
            await live_token(self._store, self._caller.token.digest)
        elif self._caller.key_id:
            check_live(await KEYS.get(self._store, self._caller.key_id))
