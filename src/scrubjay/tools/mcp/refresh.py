"""Keeps an MCP server's stored tools in step with those that it offers, and with its name."""

import asyncio
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypedDict

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json, new_id, now
from scrubjay.domain.tools import Tool
from scrubjay.store import mcp_servers as server_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.mcp_servers import MCP_SERVERS, tools_of
from scrubjay.store.sql import Store, Tx
from scrubjay.store.tools import TOOLS, attach, detach, insert_unless_named
from scrubjay.tools.mcp.clients import McpClients
from scrubjay.tools.mcp.endpoint import LoginRequired, McpFailure
from scrubjay.tools.schemas.json_schema import plain_parameters

log = logging.getLogger(__name__)


class ToolChangesJson(TypedDict):
    """The tools' names."""

    added: list[str]
    updated: list[str]
    deleted: list[str]


def _usable(server: McpServer, offered: list[Json]) -> dict[str, ToolSpec]:
    specs = {}
    for each in offered:
        try:
            parameters = plain_parameters(each["inputSchema"], "Its input schema")
            specs[each["name"]] = ToolSpec(each["name"], each.get("description") or "", parameters)
        except Invalid as error:
            log.warning("Skipped the tool %r of the MCP server %r. %s", each["name"], server.name, error)
    return specs


async def _add(tx: Tx, server: McpServer, spec: ToolSpec) -> Tool:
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
        if name and await insert_unless_named(tx, named := replace(tool, name=name)):
            return named
    raise Conflict(f"No free name was found for the tool {spec.name!r}.")


async def _give(tx: Tx, tools: Sequence[Tool], agent_ids: Iterable[str]) -> None:
    for agent_id in await AGENTS.by_ids(tx, agent_ids):  # one may have been deleted
        for tool in tools:
            await attach(tx, agent_id, tool.id)


async def _store_state(tx: Tx, old: McpServer, new: McpServer) -> None:
    """Only if it differs, or a client that lists the tools after each change would never rest."""
    if new != old:
        await MCP_SERVERS.update(tx, new)


async def _store_tools(server_id: str, specs: Mapping[str, ToolSpec], tx: Tx) -> ToolChangesJson:
    server = await MCP_SERVERS.lock(tx, server_id)
    await _store_state(tx, server, replace(server, listed=True, last_error=None, needs_login=False))
    stored = {tool.mcp_name or tool.name: tool for tool in await tools_of(tx, server_id)}
    changes: ToolChangesJson = {"added": [], "updated": [], "deleted": []}
    for name, tool in stored.items():
        if (spec := specs.get(name)) is None:
            await TOOLS.delete(tx, tool.id)
            changes["deleted"].append(tool.name)
        elif (fresh := replace(tool, description=spec.description, parameters=spec.parameters)) != tool:
            await TOOLS.update(tx, replace(fresh, updated_at=now()))
            changes["updated"].append(tool.name)
    added = [await _add(tx, server, spec) for name, spec in specs.items() if name not in stored]
    await _give(tx, added, server.agent_ids)
    return {**changes, "added": [tool.name for tool in added]}


async def _store_error(server_id: str, failure: McpFailure, tx: Tx) -> None:
    server = await MCP_SERVERS.lock(tx, server_id)
    needs_login = isinstance(failure, LoginRequired)
    await _store_state(tx, server, replace(server, last_error=str(failure), needs_login=needs_login))


async def update_server(tx: Tx, old: McpServer, new: McpServer) -> None:
    """A new name also changes the tag of the server's tools. A login holds only for one address and client."""
    if (stored := await MCP_SERVERS.lock(tx, old.id)).updated_at != old.updated_at:
        raise Conflict("The MCP server was changed meanwhile. Try again.")
    oauth_state = stored.oauth_state if (new.url, new.oauth) == (old.url, old.oauth) else {}
    await server_store.save(tx, replace(new, oauth_state=oauth_state, updated_at=now()))
    tools = await tools_of(tx, old.id)
    await _give(tx, tools, {*new.agent_ids} - {*old.agent_ids})
    for agent_id in {*old.agent_ids} - {*new.agent_ids}:
        for tool in tools:
            await detach(tx, agent_id, tool.id)
    if new.name != old.name:
        for tool in tools:
            tags = tuple(f"mcp:{new.name}" if tag == f"mcp:{old.name}" else tag for tag in tool.tags)
            await TOOLS.update(tx, replace(tool, tags=tags))


async def refresh_tools(
    clients: McpClients, store: Store, server: McpServer, secrets: Mapping[str, str]
) -> ToolChangesJson:
    """If the server can't be asked, this raises McpFailure and its tools stay as they are."""
    try:
        offered = await clients.list_tools(store, server, secrets)
    except McpFailure as failure:
        await store.write(partial(_store_error, server.id, failure))
        raise
    specs = await asyncio.to_thread(_usable, server, offered)
    return await store.write(partial(_store_tools, server.id, specs))
