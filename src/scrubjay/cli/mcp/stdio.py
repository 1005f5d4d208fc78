"""Serves MCP on stdin and stdout, by passing each call on to a server's `/mcp`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

import httpx2
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from scrubjay import __version__
from scrubjay.cli.client import Client
from scrubjay.domain.errors import ScrubjayError

T = TypeVar("T")

_REVISION = "2026-07-28"  # needs no handshake, and cancels a call whose connection closes


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Relay:
    """`connect` is called for each request, as an editor stays open while the server is stopped or restarted."""

    def __init__(self, connect: Callable[[], Client], query: Mapping[str, str]) -> None:
        self._connect, self._query, self._tls = connect, urlencode(query), httpx2.create_ssl_context()

    async def _use(self, work: Callable[[mcp.Client], Awaitable[T]], mode: Any = _REVISION) -> T:
        try:
            server = await asyncio.to_thread(self._connect)
            timeout, url = httpx2.Timeout(10, read=None), f"{server.url}/mcp?{self._query}"
            async with (
                httpx2.AsyncClient(headers=server.identity, timeout=timeout, verify=self._tls, trust_env=False) as http,
                mcp.Client(streamable_http_client(url, http_client=http), mode=mode, validate_tool_results=False) as to,
            ):
                return await work(to)
        except Exception as error:
            cause = _first_cause(error)
            if isinstance(cause, MCPError):
                raise cause from None
            reason = str(cause) if isinstance(cause, ScrubjayError) else f"No answer from Scrubjay: {cause!r}"
            raise MCPError(types.INTERNAL_ERROR, reason) from None

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=(await self._use(lambda to: to.list_tools())).tools)

    async def _call_tool(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await self._use(lambda to: to.call_tool(params.name, params.arguments))
        return types.CallToolResult(content=result.content, is_error=result.is_error)

    async def serve(self) -> None:
        """Until stdin closes. A wrong agent or key ends it at once."""

        async def instructions(to: mcp.Client) -> str | None:
            return to.instructions

        try:
            told = await self._use(instructions, "auto")
        except MCPError as error:
            raise ScrubjayError(error.message) from None
        server: Server[Any] = Server(
            "scrubjay",
            version=__version__,
            title="Scrubjay",
            instructions=told,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
