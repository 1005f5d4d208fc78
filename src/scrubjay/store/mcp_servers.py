"""Queries on MCP servers and their tools."""

import time
from typing import Any

from msgspec.structs import replace

from scrubjay.domain.mcp import McpServer
from scrubjay.domain.tools import Tool
from scrubjay.store.sql import Sql, Tx, unique
from scrubjay.store.table import Table
from scrubjay.store.tools import TOOLS

MCP_SERVERS = Table(
    "mcp_servers",
    McpServer,
    "MCP server",
    {"name": lambda s: s.name},
    secrets=["env", "auth_token", "custom_headers", "client_secret", "oauth_state"],
)

_MAX_EXPIRING = 20  # logins that were started and never finished


async def save(tx: Tx, server: McpServer) -> None:
    with unique(f"An MCP server is already named {server.name!r}."):
        await MCP_SERVERS.upsert(tx, server)


async def without_secrets(sql: Sql) -> dict[str, McpServer]:
    """By name. Nothing is decrypted, so this works when the key is lost."""
    rows = await sql.rows("SELECT data, NULL FROM mcp_servers WHERE project = ? ORDER BY seq", sql.project)
    return {server.name: server for server in (MCP_SERVERS.load(sql, row) for row in rows)}


def _unexpired(server: McpServer) -> dict[str, list[Any]]:
    return {name: entry for name, entry in server.oauth_state.items() if not entry[1] or entry[1] > time.time()}


async def oauth_value(sql: Sql, server_id: str, name: str) -> str | None:
    entry = _unexpired(await MCP_SERVERS.get(sql, server_id)).get(name)
    return str(entry[0]) if entry else None


async def swap_oauth_value(
    server_id: str, name: str, expected: str | None, value: str | None, ttl: int | None, tx: Tx
) -> bool:
    """Stores `value` only if `expected` is still there, so that two nodes never use one refresh token."""
    server = await MCP_SERVERS.lock(tx, server_id)
    state = _unexpired(server)
    if state.pop(name, [None])[0] != expected:
        return False
    if value is not None:
        state[name] = [value, ttl and time.time() + ttl]
    for oldest in [each for each, entry in state.items() if entry[1]][:-_MAX_EXPIRING]:
        del state[oldest]
    return await MCP_SERVERS.update(tx, replace(server, oauth_state=state))


async def tools_of(sql: Sql, server_id: str) -> list[Tool]:
    return await TOOLS.select(sql, "mcp_server_id = ?", server_id)


async def delete(tx: Tx, server_id: str) -> None:
    await MCP_SERVERS.delete(tx, server_id)
    for tool in await tools_of(tx, server_id):
        await TOOLS.delete(tx, tool.id)
