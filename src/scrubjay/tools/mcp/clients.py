"""Lists and calls MCP servers' tools, over connections that are kept between calls."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.masking import SecretMask, secrets_among, without_settings
from scrubjay.domain.mcp import DeclaredServer, McpServer, expand, fill, headers_for
from scrubjay.domain.pacing import import_in_thread
from scrubjay.domain.records import Json
from scrubjay.domain.tools import Tool
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.sql import Store
from scrubjay.tools.addresses import check_url, host_of
from scrubjay.tools.mcp.endpoint import McpEndpoint, McpFailure, SessionLost
from scrubjay.tools.runnable import Invocation, ToolOutput
from scrubjay.tools.schemas.json_schema import fitted
from scrubjay.tools.settings import ToolSettings

if TYPE_CHECKING:
    from scrubjay.tools.mcp.connection import Connection
    from scrubjay.tools.mcp.oauth import OAuth

T = TypeVar("T")

_MAX_CONNECTIONS = 200
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


def _mask(server: McpServer, secrets: Mapping[str, str]) -> SecretMask:
    """A variable that names a file or folder is no credential, and the server's answers may need it."""
    variables = [
        (name, value) for name, value in server.env.items() if not (os.path.isabs(value) and os.path.exists(value))
    ]
    templates = [("token", server.auth_token), *server.custom_headers.items()]
    filled = [(name, fill(template, secrets)) for name, template in templates]
    used = [(name, value) for name, value in secrets.items() if any(value in text for _, text in filled)]
    inside = secrets_among(("", text) for text in (server.url, *server.args))
    return SecretMask([("secret", server.client_secret), *variables, *filled, *used, *inside])


class McpClients:
    def __init__(self, settings: ToolSettings) -> None:
        self.configure(settings)
        self._current: dict[McpEndpoint, Connection] = {}  # the least recently used first
        self._open: set[Connection] = set()

    def configure(self, settings: ToolSettings) -> None:
        self._settings, self._environ = settings.mcp, settings.mcp_environ
        self._allow_local = settings.on_loopback if settings.mcp.allow_local is None else settings.mcp.allow_local

    def _may_be_local(self, server: McpServer) -> bool:
        local = server.declared or (self._allow_local and server.trusted)
        if server.transport == "stdio" and not local:
            need = "allow_local = true in the config's [mcp]" if server.trusted else "an admin key"
            raise Forbidden(f"A stdio MCP server runs a command on this machine, which needs {need}.")
        return local

    def declared_settings(self, name: str) -> tuple[DeclaredServer, dict[str, str]] | None:
        """The config's table for a server, and the values of the variables that it names."""
        if (table := self._settings.servers.get(name)) is None:
            return None
        return table, {each: self._environ[each] for each in table.variables if each in self._environ}

    def _completed(self, server: McpServer) -> tuple[McpServer, dict[str, str]]:
        """A declared server with what its row leaves to the config, and the variables that went into it."""
        if not server.declared:
            return server, {}
        if (declared := self.declared_settings(server.name)) is None:
            raise McpFailure(f"The MCP server {server.name!r} is not in this node's config.")
        table, values = declared
        text = partial(expand, variable=values.get)
        try:
            fields: Json = {name: text(getattr(table, name)) for name in ("command", "url", "client_secret")}
            fields["args"] = tuple(map(text, table.args))
            fields["env"] = {name: text(value) for name, value in table.env.items()}
            fields["custom_headers"] = {name: text(value) for name, value in table.headers.items()}
            if table.url:
                host_of(fields["url"])
        except Invalid as error:
            raise McpFailure(f"The MCP server {server.name!r} can't be used. {error}") from None
        return structs.replace(server, **fields), values

    def _endpoint(
        self, store: Store, server: McpServer, secrets: Mapping[str, str], agent_id: str | None = None
    ) -> McpEndpoint:
        local, (server, variables) = self._may_be_local(server), self._completed(server)
        names = (*_PROXY_VARIABLES, *map(str.upper, _PROXY_VARIABLES))
        proxies = tuple((name, self._environ[name]) for name in names if name in self._environ)
        mask = SecretMask(without_settings(variables.items()), _mask(server, secrets))
        endpoint = McpEndpoint(server.id, server.name, server.transport, store, proxies=proxies, mask=mask)
        if server.transport == "stdio":
            env = tuple(server.env.items())
            return replace(endpoint, command=server.command, args=server.args, env=env, cwd=server.cwd)
        headers = headers_for(server, secrets) | ({"X-Agent-Id": agent_id} if agent_id else {})
        endpoint = replace(endpoint, url=server.url, headers=tuple(headers.items()), public_only=not local)
        return replace(endpoint, oauth=server.oauth, client_secret=server.client_secret)

    async def check(self, server: McpServer) -> None:
        """Raises unless the server may be registered. It need not be up."""
        local = self._may_be_local(server)
        if server.transport == "stdio":
            if not server.command.strip():
                raise Invalid("A stdio MCP server needs a command.")
        elif not local:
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

    async def _use(self, endpoint: McpEndpoint, work: Callable[["Connection"], Awaitable[T]]) -> T:
        await import_in_thread("scrubjay.tools.mcp.connection")
        with suppress(SessionLost):
            return await work(self._connection(endpoint))
        return await work(self._connection(endpoint))

    async def list_tools(self, store: Store, server: McpServer, secrets: Mapping[str, str]) -> list[Json]:
        return await self._use(self._endpoint(store, server, secrets), lambda connection: connection.list_tools())

    async def call(self, tool: Tool, call: Invocation) -> ToolOutput:
        server = await MCP_SERVERS.get(call.store, tool.mcp_server_id or "")
        endpoint = self._endpoint(call.store, server, call.env, call.agent.id if call.agent else None)
        args = fitted(call.args, tool.parameters)
        output = await self._use(endpoint, lambda connection: connection.call_tool(tool, args, call.scope.user_id))
        return output.masked(endpoint.mask)

    async def oauth(self, store: Store, server: McpServer, secrets: Mapping[str, str]) -> "OAuth":
        """For logging in and out."""
        endpoint = self._endpoint(store, server, secrets)
        if not endpoint.may_use_oauth:
            why = "has a token or a password of its own" if endpoint.url else "is a command"
            raise Invalid(f"The MCP server {server.name!r} {why}, so there is nothing to log in to.")
        if endpoint.oauth.grant == "client_credentials":
            raise Invalid(f"The MCP server {server.name!r} uses client credentials, which need no login.")
        await import_in_thread("scrubjay.tools.mcp.connection")
        from scrubjay.tools.mcp.oauth import OAuth

        return OAuth(endpoint)

    def disconnect(self, server_id: str) -> None:
        for endpoint in [each for each in self._current if each.server_id == server_id]:
            self._current.pop(endpoint).retire()

    async def close(self) -> None:
        self._current.clear()
        for connection in self._open:
            connection.abort()
        await asyncio.gather(*(connection.task for connection in self._open), return_exceptions=True)
