"""Lets the page that an access token was made for call the server from a browser."""

from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scrubjay.api.auth.gate import presented_key
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.keys import TOKEN_PREFIX
from scrubjay.store import keys
from scrubjay.store.sql import Sql


def has_token(request: Request) -> bool:
    """If so, the gate checks the request's origin against the token's, and the server's own list doesn't apply."""
    return presented_key(request).startswith(TOKEN_PREFIX)


class TokenOrigins:
    def __init__(self, app: ASGIApp, sql: Sql) -> None:
        self._app, self._sql = app, sql

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and b"origin" in dict(scope["headers"]):
            request = Request(scope)
            if request.method == "OPTIONS" and (permission := await self._preflight(request)):
                await permission(scope, receive, send)
                return
            if has_token(request):
                send = _readable_by(request.headers["origin"], send)
        await self._app(scope, receive, send)

    async def _preflight(self, request: Request) -> Response | None:
        """A browser asks first, without the token. Saying yes admits nothing: the real request is checked too."""
        origin = request.headers["origin"]
        with suppress(ScrubjayError):
            if await keys.has_token_for(self._sql, origin.lower()):
                headers = {
                    "access-control-allow-origin": origin,
                    "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
                    "access-control-allow-headers": request.headers.get("access-control-request-headers", ""),
                    "access-control-max-age": "600",
                    "vary": "Origin",
                }
                return Response(status_code=204, headers=headers)
        return None


def _readable_by(origin: str, send: Send) -> Send:
    async def send_with_permission(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers["access-control-allow-origin"] = origin
            headers["access-control-expose-headers"] = "retry-after, x-should-retry"
            headers.add_vary_header("Origin")
        await send(message)

    return send_with_permission
