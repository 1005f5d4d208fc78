"""Keeps the stored MCP servers in step with the config's `[mcp.servers.NAME]` tables."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec.structs import replace

from scrubjay.config.file import Config
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid, NotFound, ScrubjayError
from scrubjay.domain.mcp import DeclaredServer, McpServer
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import derived_id
from scrubjay.domain.tools import Tool
from scrubjay.memory.forgetting import traces
from scrubjay.store import mcp_servers as server_store
from scrubjay.store import project_secrets
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.sql import Sql, Store, Tx
from scrubjay.tools.mcp.clients import McpClients
from scrubjay.tools.mcp.endpoint import LoginRequired, McpFailure
from scrubjay.tools.mcp.refresh import refresh_tools, update_server

log = logging.getLogger(__name__)

FindAgent = Callable[[Sql, str], Awaitable[Agent]]

_FIRST_WAIT_SECONDS = 10
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 2, 600


def _as_declared(stored: McpServer, table: DeclaredServer, config: Config, agent_ids: Sequence[str]) -> McpServer:
    """Without variables, headers and secrets, and with each `${NAME}` as it is written."""
    over_http = "sse" if table.url.rstrip("/").endswith("/sse") else "streamable_http"
    fields: Json = {"command": table.command, "args": table.args, "url": table.url, "oauth": table.oauth}
    fields |= {"transport": "stdio" if table.command else table.transport or over_http}
    fields |= {"cwd": str(config.resolve(table.cwd)) if table.command else ""}
    return replace(stored, agent_ids=tuple(dict.fromkeys(agent_ids)), declared=True, trusted=True, **fields)


class DeclaredServers:
    def __init__(self, clients: McpClients, store: Store) -> None:
        self._clients, self._store = clients, store
        self._removed: dict[str, list[Tool]] = {}
        self._read_with: dict[str, object] = {}  # by server: the settings with which its tools were last read
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def declare(
        self,
        tx: Tx,
        config: Config,
        tables: Mapping[str, DeclaredServer],
        find_agent: FindAgent,
        default_agent: str | None,
    ) -> None:
        stored = await server_store.without_secrets(tx)
        for name, table in sorted(tables.items()):  # so that two nodes lock the rows in the same order
            names = table.agents if table.agents is not None else [*filter(None, [default_agent])]
            try:
                agent_ids = [(await find_agent(tx, each)).id for each in names]
            except (NotFound, Invalid) as error:
                raise config.error(("mcp", "servers", name, "agents"), str(error)) from None
            if (old := stored.get(name)) is None:
                new = McpServer(id=derived_id("mcp_server", f"declared/{name}"), name=name, transport="stdio")
                await MCP_SERVERS.insert(tx, _as_declared(new, table, config, agent_ids))
            elif not old.declared:
                problem = f"a server of this name was added already. First run: scrubjay mcp remove {name}"
                raise config.error(("mcp", "servers", name), problem)
            elif (new := _as_declared(old, table, config, agent_ids)) != old:
                await update_server(tx, old, new)
        removed = {}
        for server in stored.values():
            if server.declared and server.name not in tables:
                removed[server.id] = await server_store.tools_of(tx, server.id)
                await server_store.delete(tx, server.id)
        tx.after_commit(lambda: self._removed.update(removed))

    async def refresh(self) -> None:
        """Reads the tools of each server that is new to this process, has changed or has failed.

        That happens in the background. Only a server that was never tried is waited for, a short while.
        """
        while self._removed:
            server_id, tools = self._removed.popitem()
            self._read_with.pop(server_id, None)
            if task := self._tasks.get(server_id):
                task.cancel()
            async with traces.without_tools(self._store, tools):
                self._clients.disconnect(server_id)
        untried = []
        for server in (await server_store.without_secrets(self._store)).values():
            settings = server.declared and self._clients.declared_settings(server.name)
            if settings and (server.last_error or settings != self._read_with.get(server.id)):
                self._read_with[server.id] = settings
                if earlier := self._tasks.get(server.id):
                    earlier.cancel()
                self._clients.disconnect(server.id)
                self._tasks[server.id] = asyncio.create_task(self._read_tools(server))
                untried += [] if server.listed or server.last_error else [self._tasks[server.id]]
        if untried:
            await asyncio.wait(untried, timeout=_FIRST_WAIT_SECONDS)

    async def _read_tools(self, server: McpServer, wait: float = 0) -> None:
        """A URL is tried until it answers, as its server may start after this one."""
        await asyncio.sleep(wait)
        try:
            await refresh_tools(self._clients, self._store, server, await project_secrets.values(self._store))
        except ScrubjayError as error:
            if not wait:
                log.warning("%s", error)
            if server.url and isinstance(error, McpFailure) and not isinstance(error, LoginRequired):
                again = self._read_tools(server, min(wait * 2 or _FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS))
                self._tasks[server.id] = asyncio.create_task(again)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
