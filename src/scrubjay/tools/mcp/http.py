"""The HTTP requests of an MCP connection and of its OAuth flow."""

import ssl
from contextlib import aclosing
from functools import cache

import httpx2
from mcp.types import INTERNAL_ERROR

from scrubjay.domain.proxies import proxy_for
from scrubjay.tools.addresses import resolve_public
from scrubjay.tools.mcp.endpoint import USER_HEADER, McpEndpoint, too_large

_SESSION = "mcp-session-id"
_NOT_ABOUT_THE_SESSION = (401, 403, 404, 429)  # the library knows what 404 means


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class GuardedTransport(httpx2.AsyncBaseTransport):
    """Goes through the environment's proxy, and keeps to public addresses if the endpoint must."""

    def __init__(self, endpoint: McpEndpoint) -> None:
        self._public_only, self._proxies = endpoint.public_only, dict(endpoint.proxies)
        self._pools: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(str(request.url), self._proxies)
        if self._public_only:
            # Dials the address that was checked, so that a second look-up can't give another.
            host = request.url.raw_host.decode()
            try:
                url = request.url.copy_with(host=(await resolve_public(host))[0])
            except OSError as error:
                raise httpx2.ConnectError(f"{host} was not found") from error
            extensions = {**request.extensions, "sni_hostname": host}
            request = httpx2.Request(
                request.method, url, headers=request.headers, stream=request.stream, extensions=extensions
            )
        if proxy not in self._pools:
            self._pools[proxy] = httpx2.AsyncHTTPTransport(verify=_tls(), proxy=proxy)
        return await self._pools[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


class SessionTransport(GuardedTransport):
    """Carries the protocol's own messages."""

    def __init__(self, endpoint: McpEndpoint, max_bytes: int) -> None:
        super().__init__(endpoint)
        self._max_bytes = max_bytes
        self.refusal: int | None = None  # the library's errors leave the status out
        self.session_lost = False
        self.credentials: list[str] = []  # the latest ones sent, to be masked in answers

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if user := USER_HEADER.get():
            request.headers["X-Scrubjay-User"] = user
        if (sent := request.headers.get("authorization", "").rpartition(" ")[2]) and sent not in self.credentials:
            self.credentials = [*self.credentials[-1:], sent]
        response = await super().handle_async_request(request)
        status = response.status_code
        if request.method == "POST" or status != 405:
            self.refusal = status if status >= 400 else None
        if response.is_success and response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            return response  # the library limits each event
        response = await self._read(response)
        in_session = request.method == "POST" and _SESSION in request.headers
        if in_session and status >= 400 and status not in _NOT_ABOUT_THE_SESSION and await self._refuses_ping(request):
            self.session_lost = True
            if status < 500:  # after a 5xx the call may have run, so it is not sent again
                return httpx2.Response(404)
        return response

    async def _read(self, response: httpx2.Response) -> httpx2.Response:
        body = bytearray()
        async with aclosing(response):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > self._max_bytes:
                    error = {"code": INTERNAL_ERROR, "message": too_large(self._max_bytes)}
                    return httpx2.Response(response.status_code, json={"jsonrpc": "2.0", "id": None, "error": error})
        for name in ("content-encoding", "content-length", "transfer-encoding"):
            response.headers.pop(name, None)
        return httpx2.Response(response.status_code, headers=response.headers, content=bytes(body))

    async def _refuses_ping(self, refused: httpx2.Request) -> bool:
        """Servers word a lost session in many ways. A ping tells it from a fault in the request itself."""
        headers = refused.headers.copy()
        for name in ("content-length", "mcp-method", "mcp-name"):
            headers.pop(name, None)
        message = {"jsonrpc": "2.0", "id": "session-check", "method": "ping"}
        ping = httpx2.Request("POST", refused.url, headers=headers, json=message, extensions=refused.extensions)
        async with aclosing(await super().handle_async_request(ping)) as answer:
            return answer.status_code >= 400
