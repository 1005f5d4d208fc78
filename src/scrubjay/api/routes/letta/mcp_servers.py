"""MCP servers and the tools that they offer."""

from contextlib import suppress
from typing import TypedDict

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Conflict
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.records import new_id
from scrubjay.domain.tools import Tool
from scrubjay.letta.mcp_servers import (
    McpConfig,
    McpServerCreate,
    McpServerJson,
    McpServerUpdate,
    apply_config,
    server_json,
)
from scrubjay.letta.tools import ToolJson, ToolResultJson, ToolRun, result_json, tool_json
from scrubjay.memory.forgetting import traces
from scrubjay.store import mcp_servers as server_store
from scrubjay.store import project_secrets
from scrubjay.store.agents import AGENTS
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.paging import Page
from scrubjay.store.tools import TOOLS
from scrubjay.tools.addresses import host_of
from scrubjay.tools.direct import run_directly
from scrubjay.tools.mcp.endpoint import McpFailure
from scrubjay.tools.mcp.refresh import ToolChangesJson, refresh_tools, update_server
from scrubjay.tools.runnable import Invocation

router = Router("/v1/mcp-servers")

_EVERY = Page(limit=1_000_000)  # the SDK doesn't page this list


class LoginStart(Struct):
    redirect_uri: str


class LoginEnd(Struct):
    callback_url: str


class LoginJson(TypedDict):
    authorization_url: str


async def _changeable(call: Call, server_id: str) -> McpServer:
    server = await MCP_SERVERS.get(call.store, server_id)
    if server.declared:
        raise Conflict(f"The MCP server {server.name!r} is declared in the config. Change it there.")
    return server


async def _agent_ids(call: Call, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple([(await AGENTS.get(call.store, id)).id for id in dict.fromkeys(given)])


async def _read_tools(call: Call, server: McpServer) -> McpServer:
    """A server that is down stays registered, and its `last_error` says why it has no tools."""
    with suppress(McpFailure):
        await refresh_tools(call.node.mcp, call.store, server, await project_secrets.values(call.store))
    return await MCP_SERVERS.get(call.store, server.id)


@router.post("/")
async def create_mcp_server(call: Call, body: McpServerCreate) -> McpServerJson:
    blank = McpServer(id=new_id("mcp_server"), name=body.server_name, transport="streamable_http")
    server = apply_config(blank, body.config, call.caller.admin)
    server = replace(server, agent_ids=await _agent_ids(call, body.agent_ids))
    await call.node.mcp.check(server)
    await call.store.write(lambda tx: server_store.save(tx, server))
    return server_json(await _read_tools(call, server), call.caller.admin)


@router.get("/")
async def list_mcp_servers(call: Call, page: Page = _EVERY) -> list[McpServerJson]:
    return [server_json(server, call.caller.admin) for server in await MCP_SERVERS.page(call.store, page)]


@router.get("/{mcp_server_id}")
async def retrieve_mcp_server(call: Call, mcp_server_id: str) -> McpServerJson:
    return server_json(await MCP_SERVERS.get(call.store, mcp_server_id), call.caller.admin)


@router.patch("/{mcp_server_id}")
async def update_mcp_server(call: Call, mcp_server_id: str, body: McpServerUpdate) -> McpServerJson:
    clients, old = call.node.mcp, await _changeable(call, mcp_server_id)
    config = body.config or McpConfig()
    changed = apply_config(old, config, call.caller.admin)
    if not (old.trusted or (config.command if changed.transport == "stdio" else config.server_url)):
        changed = replace(changed, trusted=False)  # an admin vouches only for an address or command that they gave
    agent_ids = old.agent_ids if body.agent_ids is None else await _agent_ids(call, body.agent_ids)
    server = replace(changed, name=body.server_name or old.name, agent_ids=agent_ids)
    await clients.check(server)
    await call.store.write(lambda tx: update_server(tx, old, server))
    clients.disconnect(server.id)
    return server_json(server if changed == old else await _read_tools(call, server), call.caller.admin)


@router.delete("/{mcp_server_id}")
async def delete_mcp_server(call: Call, mcp_server_id: str) -> None:
    await _changeable(call, mcp_server_id)
    async with traces.without_tools(call.store, await server_store.tools_of(call.store, mcp_server_id)):
        await call.store.write(lambda tx: server_store.delete(tx, mcp_server_id))
    call.node.mcp.disconnect(mcp_server_id)


@router.post("/{mcp_server_id}/login")
async def start_mcp_login(call: Call, mcp_server_id: str, body: LoginStart) -> LoginJson:
    """Starts an OAuth login. Send a browser to `authorization_url`, and post the address where it ends up."""
    server = await MCP_SERVERS.get(call.store, mcp_server_id)
    host_of(body.redirect_uri)
    oauth = await call.node.mcp.oauth(call.store, server, await project_secrets.values(call.store))
    return {"authorization_url": await oauth.start_login(server.oauth.redirect_uri or body.redirect_uri)}


@router.post("/{mcp_server_id}/login/callback")
async def finish_mcp_login(call: Call, mcp_server_id: str, body: LoginEnd) -> McpServerJson:
    server = await MCP_SERVERS.get(call.store, mcp_server_id)
    oauth = await call.node.mcp.oauth(call.store, server, await project_secrets.values(call.store))
    await oauth.finish_login(body.callback_url)
    call.node.mcp.disconnect(server.id)  # a session may belong to the earlier login
    return server_json(await _read_tools(call, server), call.caller.admin)


@router.delete("/{mcp_server_id}/login")
async def delete_mcp_login(call: Call, mcp_server_id: str) -> None:
    """Deletes the tokens, and asks the authorization server to revoke them."""
    server = await MCP_SERVERS.get(call.store, mcp_server_id)
    await (await call.node.mcp.oauth(call.store, server, await project_secrets.values(call.store))).log_out()
    call.node.mcp.disconnect(server.id)


@router.patch("/{mcp_server_id}/refresh")
async def refresh_mcp_server(call: Call, mcp_server_id: str, agent_id: str | None = None) -> ToolChangesJson:
    """Reads the server's tools again. The secrets of `agent_id` fill the placeholders in its headers."""
    server = await MCP_SERVERS.get(call.store, mcp_server_id)
    secrets = (await AGENTS.get(call.store, agent_id)).secrets if agent_id else {}
    return await refresh_tools(call.node.mcp, call.store, server, await project_secrets.values(call.store) | secrets)


@router.get("/{mcp_server_id}/tools")
async def list_mcp_tools(call: Call, mcp_server_id: str) -> list[ToolJson]:
    server = await MCP_SERVERS.get(call.store, mcp_server_id)
    if not server.listed:
        await refresh_tools(call.node.mcp, call.store, server, await project_secrets.values(call.store))
    return [tool_json(tool) for tool in await server_store.tools_of(call.store, server.id)]


async def _tool_of(call: Call, server_id: str, tool_id: str) -> Tool:
    await MCP_SERVERS.get(call.store, server_id)
    tool = await TOOLS.get(call.store, tool_id)
    if tool.mcp_server_id != server_id:
        raise TOOLS.missing(tool_id)
    return tool


@router.get("/{mcp_server_id}/tools/{tool_id}")
async def retrieve_mcp_tool(call: Call, mcp_server_id: str, tool_id: str) -> ToolJson:
    return tool_json(await _tool_of(call, mcp_server_id, tool_id))


@router.post("/{mcp_server_id}/tools/{tool_id}/run")
async def run_mcp_tool(call: Call, mcp_server_id: str, tool_id: str, body: ToolRun) -> ToolResultJson:
    tool = call.node.toolbox.ready(await _tool_of(call, mcp_server_id, tool_id))
    env = await project_secrets.values(call.store)
    mask = call.node.snapshot.mask(call.store, env.items())
    invocation = Invocation(new_id("call"), body.args or {}, call.store, env=env, mask=mask)
    return result_json(await run_directly(tool, invocation))
