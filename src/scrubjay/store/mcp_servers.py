"""Queries on MCP servers and their tools."""

from scrubjay.domain.mcp import McpServer
from scrubjay.domain.tools import Tool
from scrubjay.store.sql import Sql, Tx, unique
from scrubjay.store.table import Table
from scrubjay.store.tools import TOOLS

MCP_SERVERS = Table(
    "mcp_servers", McpServer, "MCP server", {"name": lambda s: s.name}, secrets=["env", "auth_token", "custom_headers"]
)


async def save(tx: Tx, server: McpServer) -> None:
    with unique(f"An MCP server is already named {server.name!r}."):
        await MCP_SERVERS.upsert(tx, server)


async def tools_of(sql: Sql, server_id: str) -> list[Tool]:
    return await TOOLS.select(sql, "mcp_server_id = ?", server_id)


async def delete(tx: Tx, server_id: str) -> None:
    await MCP_SERVERS.delete(tx, server_id)
    for tool in await tools_of(tx, server_id):
        await TOOLS.delete(tx, tool.id)
