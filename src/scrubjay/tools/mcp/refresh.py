"""Keeps an MCP server's stored tools in step with those that it offers, and with its name."""

import asyncio
import logging
import re
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json, new_id, now
from scrubjay.domain.tools import Tool
from scrubjay.store import mcp_servers as server_store
from scrubjay.store.mcp_servers import MCP_SERVERS, tools_of
from scrubjay.store.sql import Store, Tx
from scrubjay.store.tools import TOOLS, insert_unless_named
from scrubjay.tools.mcp.clients import McpClients
from scrubjay.tools.mcp.endpoint import McpFailure
from scrubjay.tools.schemas.json_schema import plain_parameters

log = logging.getLogger(__name__)

Changes = dict[str, list[str]]  # names of the tools that were added, updated and deleted


def _usable(server: McpServer, offered: list[Json]) -> dict[str, ToolSpec]:
    specs = {}
    for each in offered:
        try:
            parameters = plain_parameters(each["inputSchema"], "Its input schema")
            specs[each["name"]] = ToolSpec(each["name"], each.get("description") or "", parameters)
        except Invalid as error:
            log.warning("Skipped the tool %r of the MCP server %r. %s", each["name"], server.name, error)
    return specs


async def _add(tx: Tx, server: McpServer, spec: ToolSpec) -> str:
    """A name that is taken gets the server's name as a prefix, so that no existing tool is replaced."""
    tool = Tool(
        id=new_id("tool"),
        name=spec.name,
        description=spec.description,
        parameters=spec.parameters,
        tool_type="external_mcp",
        mcp_server_id=server.id,
        mcp_name=spec.name,
        tags=(f"mcp:{server.name}",),
    )
    for wanted in (spec.name, f"{server.name[:24]}_{spec.name}", f"{tool.id[-8:]}_{spec.name}"):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:64]
        if name and await insert_unless_named(tx, replace(tool, name=name)):
            return name
    raise Conflict(f"No free name was found for the tool {spec.name!r}.")


async def _store_tools(server_id: str, specs: Mapping[str, ToolSpec], tx: Tx) -> Changes:
    server = await MCP_SERVERS.lock(tx, server_id)
    await MCP_SERVERS.update(tx, replace(server, listed=True, last_error=None))
    stored = {tool.mcp_name or tool.name: tool for tool in await tools_of(tx, server_id)}
    changes: Changes = {"added": [], "updated": [], "deleted": []}
    for name, tool in stored.items():
        if (spec := specs.get(name)) is None:
            await TOOLS.delete(tx, tool.id)
            changes["deleted"].append(tool.name)
        elif (fresh := replace(tool, description=spec.description, parameters=spec.parameters)) != tool:
            await TOOLS.update(tx, replace(fresh, updated_at=now()))
            changes["updated"].append(tool.name)
    changes["added"] = [await _add(tx, server, spec) for name, spec in specs.items() if name not in stored]
    return changes


async def _store_error(server_id: str, error: str, tx: Tx) -> None:
    await MCP_SERVERS.update(tx, replace(await MCP_SERVERS.lock(tx, server_id), last_error=error))


async def update_server(tx: Tx, old: McpServer, new: McpServer) -> None:
    """A new name also changes the tag of the server's tools."""
    if (await MCP_SERVERS.lock(tx, old.id)).updated_at != old.updated_at:
        raise Conflict("The MCP server was changed meanwhile. Try again.")
    await server_store.save(tx, replace(new, updated_at=now()))
    if new.name != old.name:
        for tool in await tools_of(tx, old.id):
            tags = tuple(f"mcp:{new.name}" if tag == f"mcp:{old.name}" else tag for tag in tool.tags)
            await TOOLS.update(tx, replace(tool, tags=tags))


async def refresh_tools(clients: McpClients, store: Store, server: McpServer, secrets: Mapping[str, str]) -> Changes:
    """If the server can't be asked, this raises McpFailure and its tools stay as they are."""
    try:
        offered = await clients.list_tools(server, secrets)
    except McpFailure as failure:
        await store.write(partial(_store_error, server.id, str(failure)))
        raise
    specs = await asyncio.to_thread(_usable, server, offered)
    return await store.write(partial(_store_tools, server.id, specs))
