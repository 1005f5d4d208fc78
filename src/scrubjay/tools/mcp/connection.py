"""One open connection to an MCP server. Importing this takes about a second, so it is done on first use."""

import asyncio
import logging
import os
import re
import string
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from scrubjay.domain.errors import Invalid
from scrubjay.domain.masking import SecretMask
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean, clean_json, to_json
from scrubjay.domain.tools import Tool
from scrubjay.tools.mcp.endpoint import USER_HEADER, LoginRequired, McpEndpoint, McpFailure, SessionLost, too_large
from scrubjay.tools.mcp.http import SessionTransport
from scrubjay.tools.mcp.listing import well_formed
from scrubjay.tools.mcp.oauth import OAuth, explain
from scrubjay.tools.mcp.questions import cancel_questions
from scrubjay.tools.mcp.results import tool_output
from scrubjay.tools.mcp.stdio import StdioServer
from scrubjay.tools.runnable import ToolOutput
from scrubjay.tools.settings import McpSettings

T = TypeVar("T")

_MAX_TOOLS = 2000
# The library's words for an event past the limit, and for a refusal whose body has no error.
_EVENT_TOO_LARGE = re.compile(r"event exceeded the \d+ byte limit")
_NO_REASON = ("Server returned an error response", "Not Found")

# These log whole URLs and replies, which can hold secrets. Failures reach the caller as errors instead.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)
logging.getLogger("httpx2").setLevel(logging.WARNING)


def _first(error: BaseException | None) -> BaseException | None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


class Connection:
    """The library's contexts must be left by the task that entered them, so a task of our own holds them open."""

    def __init__(self, endpoint: McpEndpoint, settings: McpSettings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self._http = SessionTransport(endpoint, settings.max_result_bytes)
        self._stdio: StdioServer | None = None
        self._oauth: OAuth | None = None
        self._client: Client | None = None
        self._listed = False
        self._failure: BaseException | None = None
        self._settled, self._changed = asyncio.Event(), asyncio.Event()
        self._connecting = anyio.CancelScope(deadline=anyio.current_time() + settings.connect_timeout)
        self.users = 0
        self.retired = False  # it takes no new calls, and closes after the present ones
        self.task = asyncio.create_task(self._hold())

    @property
    def _mask(self) -> SecretMask:
        return SecretMask([("token", each) for each in self._http.credentials], self._endpoint.mask)

    def _stderr_tail(self) -> str:
        text = self._mask(clean(self._stdio.stderr.decode(errors="replace"))).strip() if self._stdio else ""
        return f". Its last output: {text[-500:]}" if text else ""

    def _transport(self) -> AbstractAsyncContextManager[Any]:
        endpoint, max_bytes = self._endpoint, self._settings.max_result_bytes
        if endpoint.transport == "stdio":
            self._stdio = StdioServer(endpoint, max_bytes)
            return self._stdio.streams()
        self._oauth = OAuth(endpoint) if endpoint.may_use_oauth else None
        http = httpx2.AsyncClient(
            transport=self._http,
            headers=dict(endpoint.headers),
            auth=self._oauth.auth if self._oauth else None,
            timeout=httpx2.Timeout(self._settings.connect_timeout, read=None),
        )
        if endpoint.transport == "sse":
            factory: Any = lambda **_: http  # noqa: E731
            return sse_client(endpoint.url, httpx_client_factory=factory, max_sse_event_size=max_bytes)
        return streamable_http_client(endpoint.url, http_client=http, max_sse_event_size=max_bytes)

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
                options: Json = {"cache": None, "validate_tool_results": False, "middleware": [cancel_questions]}
                async with Client(self._watched(), mode=mode, **options) as self._client:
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
        error = _first(error)
        if isinstance(error, OAuthError):
            return self._mask(explain(error))
        if isinstance(error, httpx2.ProxyError):
            return f"the proxy refused the connection: {self._mask(str(error))[:100]}"
        if isinstance(error, httpx2.SSEError | MCPError) and _EVENT_TOO_LARGE.search(str(error)):
            return too_large(self._settings.max_result_bytes)
        if status := self._http.refusal:
            explained = isinstance(error, MCPError) and str(error) not in _NO_REASON
            return f"it answered with HTTP status {status}" + (f": {self._mask(str(error))[:500]}" if explained else "")
        if isinstance(error, FileNotFoundError) and self._endpoint.transport == "stdio":
            if (folder := self._endpoint.cwd) and not os.path.isdir(folder):
                return f"its folder {folder} is missing"
            program, _, rest = self._endpoint.command.partition(" ")  # the rest may hold a secret
            return f"{error.strerror}: {program}" + (" ... A command's arguments go in args" if rest else "")
        if isinstance(error, httpx2.HTTPError) and not isinstance(error, httpx2.ConnectError):
            return type(error).__name__  # its text can quote the URL or a header
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the top"
            return self._mask(f"its message breaks the protocol at {place}: {first['msg']}")[:500]
        if not error:
            return "the connection closed"
        return self._mask(str(error))[:500].rstrip(".") or type(error).__name__

    async def _check_login(self, error: BaseException | None) -> None:
        if self._oauth and isinstance(error := _first(error), AuthorizationRequiredError):
            await self._oauth.keep(error.challenge)
            more = error.reason == "insufficient_scope"
            need = "needs a login with more rights" if more else "needs a login or a valid key (HTTP status 401)"
            advice = f"To log in, run: {self._endpoint.login_command}"
            raise LoginRequired(f"{self._endpoint.failure(need)} {advice}") from None

    async def _list(self, client: Client) -> list[Json]:
        tools: list[Json] = []
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += [clean_json(tool.model_dump(by_alias=True)) for tool in page.tools]
            if len(tools) > _MAX_TOOLS:
                raise Invalid(f"it lists more than {_MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                self._listed = True
                return tools

    async def list_tools(self) -> list[Json]:
        return await self._use(self._list, self._settings.connect_timeout)

    async def call_tool(self, tool: Tool, args: Json, user_id: str | None) -> ToolOutput:
        """A header holds only printable ASCII, so the rest of an id is percent-encoded. Stdio has only `_meta`."""

        async def call(client: Client) -> Any:
            if not self._listed and '"x-mcp-header"' in to_json(tool.parameters):
                await self._list(client)  # the library learns from the list which arguments also go in headers
            meta: Any = user_id and {"scrubjay/user_id": user_id}
            token = USER_HEADER.set(quote(user_id or "", safe=string.punctuation.replace("%", "")))
            try:
                return await client.call_tool(tool.mcp_name or tool.name, args, meta=meta)
            finally:
                USER_HEADER.reset(token)

        result = await self._use(call, self._settings.call_timeout)
        return tool_output(clean_json(result.model_dump(by_alias=True, exclude_none=True))).masked(self._mask)

    async def _use(self, work: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        self.users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                await self._check_login(self._failure)
                raise self._endpoint.failure(f"can't be reached: {self._reason(self._failure)}{self._stderr_tail()}")
            return await self._attempt(work(self._client), timeout)
        finally:
            self.users -= 1
            self.retired |= self._http.session_lost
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
            await self._check_login(error)
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                raise failure(f"gave an error: {self._reason(error)}") from None
            self.retire()
            raise failure(f"gave no usable answer: {self._reason(self._failure or error)}") from None
