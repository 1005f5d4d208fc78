"""Lists and calls MCP servers' tools, over connections that are kept between calls."""

import asyncio
import importlib
import os
import string
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from scrubjay.domain.errors import Forbidden, Invalid, Malformed
from scrubjay.domain.masking import SecretMask, secrets_among
from scrubjay.domain.mcp import McpServer, fill, headers_for
from scrubjay.domain.messages import Image
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean_json, parse_json, to_json
from scrubjay.domain.tools import Tool
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.tools.addresses import check_url, host_of
from scrubjay.tools.mcp.endpoint import USER_HEADER, McpEndpoint, SessionLost
from scrubjay.tools.runnable import Invocation, ToolOutput
from scrubjay.tools.schemas.json_schema import without_stray_nulls
from scrubjay.tools.settings import ToolSettings

if TYPE_CHECKING:
    from mcp import Client

    from scrubjay.tools.mcp.connection import Connection

T = TypeVar("T")

_MAX_CONNECTIONS = 200
_MAX_TOOLS = 2000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # providers refuse a prompt with any other


def _matches(text: str, value: Any) -> bool:
    try:
        return bool(text == value or parse_json(text) == value)
    except Malformed:
        return False


def is_repeated(structured: Any, texts: Sequence[str]) -> bool:
    """Servers are asked to repeat it as text. Python's wrap a plain value in `result`, and send a list item by item."""
    values = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        values.append(result := structured["result"])
        if texts and isinstance(result, list) and len(result) == len(texts) and all(map(_matches, texts, result)):
            return True
    return any(_matches(text, value) for text in texts or [""] for value in values)


def _output(result: Json) -> ToolOutput:
    texts, images = [], []
    for part in result.get("content", ()):
        resource = part.get("resource", part)
        if part["type"] == "image" and part["mimeType"] in _IMAGE_TYPES:
            images.append(Image(f"data:{part['mimeType']};base64,{part['data']}"))
        elif "text" in resource:
            texts.append(resource["text"])
        else:
            texts.append(f"[{part['type']}: {resource.get('uri') or resource.get('mimeType')}]")
    if "structuredContent" in result and not is_repeated(result["structuredContent"], texts):
        texts = [*filter(str.strip, texts), to_json(result["structuredContent"])]
    text = "\n".join(texts)
    if not text and result.get("isError"):
        text = "The tool failed, and its server gave no reason."
    return ToolOutput(text, not result.get("isError"), tuple(images))


def _mask(server: McpServer, secrets: Mapping[str, str]) -> SecretMask:
    """A variable that names a file or folder is no credential, and the server's answers may need it."""
    variables = [
        (name, value) for name, value in server.env.items() if not (os.path.isabs(value) and os.path.exists(value))
    ]
    templates = [("token", server.auth_token), *server.custom_headers.items()]
    filled = [(name, fill(template, secrets)) for name, template in templates]
    used = [(name, value) for name, value in secrets.items() if any(value in text for _, text in filled)]
    inside = secrets_among(("", text) for text in (server.url, *server.args))
    return SecretMask([*variables, *filled, *used, *inside])


async def _list_tools(client: "Client") -> list[Json]:
    tools: list[Json] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [clean_json(tool.model_dump(by_alias=True)) for tool in page.tools]
        if len(tools) > _MAX_TOOLS:
            raise Invalid(f"it lists more than {_MAX_TOOLS} tools")
        if not (cursor := page.next_cursor):
            return tools


async def _call_tool(client: "Client", name: str, args: Json, user_id: str | None) -> Any:
    """A header holds only printable ASCII, so the rest of an id is percent-encoded. Stdio has only `_meta`."""
    meta: Any = user_id and {"scrubjay/user_id": user_id}
    token = USER_HEADER.set(quote(user_id or "", safe=string.punctuation.replace("%", "")))
    try:
        return await client.call_tool(name, args, meta=meta)
    finally:
        USER_HEADER.reset(token)


class McpClients:
    def __init__(self, settings: ToolSettings) -> None:
        self.configure(settings)
        self._current: dict[McpEndpoint, Connection] = {}  # the least recently used first
        self._open: set[Connection] = set()
        self._imported = False

    def configure(self, settings: ToolSettings) -> None:
        self._settings = settings.mcp
        self._allow_local = settings.on_loopback if settings.mcp.allow_local is None else settings.mcp.allow_local

    def _endpoint(self, server: McpServer, secrets: Mapping[str, str], agent_id: str | None = None) -> McpEndpoint:
        local = self._allow_local and server.trusted
        endpoint = McpEndpoint(server.id, server.name, server.transport, mask=_mask(server, secrets))
        if server.transport != "stdio":
            headers = headers_for(server, secrets) | ({"X-Agent-Id": agent_id} if agent_id else {})
            return replace(endpoint, url=server.url, headers=tuple(headers.items()), public_only=not local)
        if not local:
            need = "allow_local = true in the config's [mcp]" if server.trusted else "an admin key"
            raise Forbidden(f"A stdio MCP server runs a command on this machine, which needs {need}.")
        return replace(endpoint, command=server.command, args=server.args, env=tuple(server.env.items()))

    async def check(self, server: McpServer) -> None:
        """Raises unless the server may be registered. It need not be up."""
        endpoint = self._endpoint(server, {})
        if server.transport == "stdio":
            if not server.command.strip():
                raise Invalid("A stdio MCP server needs a command.")
        elif endpoint.public_only:
            await check_url(server.url)
        else:
            host_of(server.url)

    def _connection(self, endpoint: McpEndpoint) -> "Connection":
        from scrubjay.tools.mcp.connection import Connection

        connection = self._current.pop(endpoint, None)
        if connection is None or connection.retired:
            connection = opened = Connection(endpoint, self._settings)
            self._open.add(opened)
            opened.task.add_done_callback(lambda _: self._open.discard(opened))
        self._current[endpoint] = connection
        if len(self._current) > _MAX_CONNECTIONS:
            self._current.pop(next(iter(self._current))).retire()
        return connection

    async def _use(self, endpoint: McpEndpoint, work: Callable[["Client"], Awaitable[T]], timeout: float) -> T:
        if not self._imported:
            await asyncio.to_thread(importlib.import_module, "scrubjay.tools.mcp.connection")
            self._imported = True
        with suppress(SessionLost):
            return await self._connection(endpoint).use(work, timeout)
        return await self._connection(endpoint).use(work, timeout)

    async def list_tools(self, server: McpServer, secrets: Mapping[str, str]) -> list[Json]:
        return await self._use(self._endpoint(server, secrets), _list_tools, self._settings.connect_timeout)

    async def call(self, tool: Tool, call: Invocation) -> ToolOutput:
        server = await MCP_SERVERS.get(call.store, tool.mcp_server_id or "")
        endpoint = self._endpoint(server, call.env, call.agent.id if call.agent else None)
        name, args = tool.mcp_name or tool.name, without_stray_nulls(call.args, tool.parameters)
        result = await self._use(
            endpoint, lambda c: _call_tool(c, name, args, call.scope.user_id), self._settings.call_timeout
        )
        return _output(clean_json(result.model_dump(by_alias=True, exclude_none=True))).masked(endpoint.mask)

    def disconnect(self, server_id: str) -> None:
        for endpoint in [each for each in self._current if each.server_id == server_id]:
            self._current.pop(endpoint).retire()

    async def close(self) -> None:
        self._current.clear()
        for connection in self._open:
            connection.abort()
        await asyncio.gather(*(connection.task for connection in self._open), return_exceptions=True)
