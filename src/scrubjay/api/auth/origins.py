"""Which web pages may call the server through their visitors' browsers."""

import ipaddress
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scrubjay.api.auth.credentials import presented_key
from scrubjay.domain.errors import Forbidden, ScrubjayError
from scrubjay.domain.keys import TOKEN_PREFIX
from scrubjay.domain.settings import ServerSettings
from scrubjay.store import keys
from scrubjay.store.sql import Sql


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def check_origin(headers: Headers, settings: ServerSettings, *, keyed: bool) -> None:
    host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
    # A page can point a name of its own at loopback, but it doesn't know the key.
    if not keyed and not is_loopback(name := _host_name(host)) and name not in settings.allowed_hosts:
        raise Forbidden(f"This server has no key, so it doesn't answer to the name {host!r}. See server.allowed_hosts.")
    if origin and origin.lower().partition("://")[2] != host and origin not in settings.allowed_origins:
        raise Forbidden(f"Pages from {origin!r} may not call this server. See server.allowed_origins.")


def has_token(request: Request) -> bool:
    """If so, the gate checks the request's origin against the token's, and the server's own list doesn't apply."""
    return presented_key(request).startswith(TOKEN_PREFIX)


class TokenCors:
    """Lets the page that an access token was made for call the server from a browser."""

    def __init__(self, app: ASGIApp, sql: Sql) -> None:
        self._app, self._sql = app, sql

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and b"origin" in dict(scope["headers"]):
            request = Request(scope)
            if request.method == "OPTIONS" and (response := await self._preflight(request)):
                await response(scope, receive, send)
                return
            if has_token(request):
                send = _with_cors_headers(request.headers["origin"], send)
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


def _with_cors_headers(origin: str, send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers["access-control-allow-origin"] = origin
            headers["access-control-expose-headers"] = "retry-after, x-should-retry"
            headers.add_vary_header("Origin")
        await send(message)

    return send_with_headers
