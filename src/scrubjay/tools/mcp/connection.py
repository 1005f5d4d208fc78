"""One open connection to an MCP server. Importing this takes about a second, so it is done on first use."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from scrubjay.domain.text import clean
from scrubjay.tools.addresses import resolve_public
from scrubjay.tools.mcp.endpoint import USER_HEADER, McpEndpoint, McpFailure, SessionLost
from scrubjay.tools.mcp.listing import well_formed
from scrubjay.tools.settings import McpSettings

T = TypeVar("T")

_MAX_EVENT_BYTES = 16 << 20

# These log whole URLs and replies, which can hold secrets. Failures reach the caller as errors instead.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)
logging.getLogger("httpx2").setLevel(logging.WARNING)


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Http(httpx2.AsyncHTTPTransport):
    def __init__(self, public_only: bool) -> None:
        super().__init__(verify=_tls())
        self._public_only = public_only
        self.refusal: int | None = None  # the library's errors leave the status out

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if user := USER_HEADER.get():
            request.headers["X-Scrubjay-User"] = user
        if self._public_only:
            # Dials the address that was checked, so that a second look-up can't give another.
            host = request.url.raw_host.decode()
            url = request.url.copy_with(host=(await resolve_public(host))[0])
            extensions = {**request.extensions, "sni_hostname": host}
            request = httpx2.Request(
                request.method, url, headers=request.headers, stream=request.stream, extensions=extensions
            )
        response = await super().handle_async_request(request)
        if request.method == "POST" or response.status_code != 405:
            self.refusal = response.status_code if response.status_code >= 400 else None
        return response


class Connection:
    """The library's contexts must be left by the task that entered them, so a task of our own holds them open."""

    def __init__(self, endpoint: McpEndpoint, settings: McpSettings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self._http = _Http(endpoint.public_only) if endpoint.url else None
        self._client: Client | None = None
        self._stderr = b""
        self._failure: BaseException | None = None
        self._settled, self._changed = asyncio.Event(), asyncio.Event()
        self._connecting = anyio.CancelScope(deadline=anyio.current_time() + settings.connect_timeout)
        self.users = 0
        self.retired = False  # it takes no new calls, and closes after the present ones
        self.task = asyncio.create_task(self._hold())

    @asynccontextmanager
    async def _stdio(self, command: StdioServerParameters) -> AsyncIterator[Any]:
        """Keeps the end of the command's stderr for errors, and out of our log: it is long, and may hold secrets."""
        loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
        os.set_blocking(reading, False)

        def keep() -> None:
            with suppress(BlockingIOError):
                self._stderr = (self._stderr + os.read(reading, 1 << 16))[-4096:]

        with open(reading, "rb"), open(writing, "w") as errors:
            loop.add_reader(reading, keep)
            try:
                async with stdio_client(command, errlog=errors) as streams:
                    yield streams
            finally:
                loop.remove_reader(reading)
                keep()

    def _stderr_tail(self) -> str:
        text = self._endpoint.mask(clean(self._stderr.decode(errors="replace"))).strip()
        return f". Its last output: {text[-500:]}" if text else ""

    def _transport(self) -> AbstractAsyncContextManager[Any]:
        endpoint = self._endpoint
        if endpoint.transport == "stdio":
            command = StdioServerParameters(command=endpoint.command, args=list(endpoint.args), env=dict(endpoint.env))
            return self._stdio(command)
        timeout = httpx2.Timeout(self._settings.connect_timeout, read=None)
        http = httpx2.AsyncClient(transport=self._http, headers=dict(endpoint.headers), timeout=timeout)
        if endpoint.transport == "sse":
            factory: Any = lambda **_: http  # noqa: E731
            return sse_client(endpoint.url, httpx_client_factory=factory, max_sse_event_size=_MAX_EVENT_BYTES)
        return streamable_http_client(endpoint.url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES)

    @asynccontextmanager
    async def _watched(self) -> AsyncIterator[Any]:
        """Relays the transport, to notice its end before a call is lost in it, and to filter lists of tools."""
        relay, relayed = anyio.create_memory_object_stream[Any]()

        async def forward(incoming: Any) -> None:
            try:
                async for message in incoming:
                    result = getattr(getattr(message, "message", None), "result", None)
                    if isinstance(result, dict) and isinstance(result.get("tools"), list):
                        result["tools"] = well_formed(self._endpoint.name, result["tools"])
                    await relay.send(message)
            except (anyio.BrokenResourceError, anyio.ClosedResourceError):
                pass
            finally:
                relay.close()
                self.retire()

        with relay, relayed:
            async with self._transport() as (incoming, outgoing), anyio.create_task_group() as group:
                group.start_soon(forward, incoming)
                yield relayed, outgoing
                group.cancel_scope.cancel()

    async def _hold(self) -> None:
        mode = "legacy" if self._endpoint.transport == "sse" else "auto"
        try:
            with self._connecting:
                async with Client(self._watched(), mode=mode, cache=None, validate_tool_results=False) as self._client:
                    self._connecting.deadline = float("inf")
                    self._settled.set()
                    await self._until_unwanted()
                    self._connecting.deadline = anyio.current_time() + 5
            if self._client is None:
                self._failure = TimeoutError(f"no answer in {self._settings.connect_timeout:g} seconds")
        except Exception as error:
            self._failure = error
        finally:
            self._client, self.retired = None, True
            self._settled.set()
            if self._http:
                await self._http.aclose()

    async def _until_unwanted(self) -> None:
        while self.users or not self.retired:
            self._changed.clear()
            with anyio.move_on_after(self._settings.idle_timeout) as idle:
                await self._changed.wait()
            self.retired |= idle.cancelled_caught and not self.users

    def retire(self) -> None:
        self.retired = True
        self._changed.set()

    def abort(self) -> None:
        self.retire()
        if self.users or not self._settled.is_set():
            self._connecting.cancel()

    def _reason(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._http and self._http.refusal:
            return f"it answered with HTTP status {self._http.refusal}"
        if isinstance(error, FileNotFoundError) and self._endpoint.transport == "stdio":
            program, _, rest = self._endpoint.command.partition(" ")  # the rest may hold a secret
            return f"{error.strerror}: {program}" + (" ... A command's arguments go in args" if rest else "")
        if isinstance(error, httpx2.HTTPError) and not isinstance(error, httpx2.ConnectError):
            return type(error).__name__  # its text can quote the URL or a header
        if not error:
            return "the connection closed"
        return self._endpoint.mask(str(error))[:500].rstrip(".") or type(error).__name__

    async def use(self, work: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        self.users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self._endpoint.failure(f"can't be reached: {self._reason(self._failure)}{self._stderr_tail()}")
            return await self._attempt(work(self._client), timeout)
        finally:
            self.users -= 1
            self._changed.set()

    async def _attempt(self, work: Awaitable[T], timeout: float) -> T:
        failure: Callable[[str], McpFailure] = self._endpoint.failure
        try:
            with anyio.fail_after(timeout):
                return await work
        except TimeoutError:
            self.retire()
            raise failure(f"timed out after {timeout:g} seconds") from None
        except SessionNotFoundError:
            self.retire()
            raise SessionLost(str(failure("keeps forgetting its session"))) from None
        except Exception as error:
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                raise failure(f"gave an error: {self._reason(error)}") from None
            self.retire()
            raise failure(f"gave no usable answer: {self._reason(self._failure or error)}") from None
