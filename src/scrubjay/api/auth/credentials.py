"""Reads a request's key or token, and checks that it is still valid."""

import time

from starlette.requests import Request

from scrubjay.api.routing import Call
from scrubjay.domain.errors import Unauthorized
from scrubjay.domain.keys import AccessToken, ApiKey
from scrubjay.domain.records import now
from scrubjay.store import keys
from scrubjay.store.sql import Store

RECHECK_SECONDS = 0.25  # so that a quick turn costs no query, and a stream not one for each word


def presented_key(request: Request) -> str:
    scheme, _, key = (request.headers.get("authorization") or request.headers.get("x-bare-password", "")).partition(" ")
    return key.strip() if scheme.lower() in ("bearer", "password") else ""


def check_live(key: ApiKey) -> None:
    if key.revoked_at:
        raise Unauthorized("This key has been revoked.")
    if key.expires_at and key.expires_at <= now():
        raise Unauthorized("This key has expired.")


async def live_token(store: Store, digest: str) -> tuple[AccessToken, ApiKey | None]:
    """The token, and the named key that made it."""
    token, key = await keys.token_with(store, digest) or (None, None)
    if token is None or token.expires_at <= now():
        raise Unauthorized("This access token has expired, was deleted, or never existed.")
    if key:
        check_live(key)
    return token, key


class Recheck:
    """Raises Unauthorized if the caller's key or token has ended since the request began."""

    def __init__(self, call: Call) -> None:
        self._caller, self._store, self._checked = call.caller, call.store, time.monotonic()

    async def __call__(self) -> None:
        if time.monotonic() - self._checked < RECHECK_SECONDS:
            return
        self._checked = time.monotonic()
        if self._caller.token:
            await live_token(self._store, self._caller.token.digest)
        elif self._caller.key_id:
            check_live(await keys.KEYS.get(self._store, self._caller.key_id))
        elif self._caller.sign_in and not self._caller.sign_in.exists():
            raise Unauthorized("This browser has signed out.")
