"""The older clients' routes for MCP servers, which name a server and its tools instead of giving their ids."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from msgspec import field
from msgspec.structs import replace

from scrubjay.api.routes.letta import mcp_servers
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotFound
from scrubjay.domain.mcp import McpServer, Transport
from scrubjay.domain.records import Json, new_id
from scrubjay.domain.tools import Tool
from scrubjay.letta.mcp_servers import (
    McpConfig,
    McpServerCreate,
    McpServerJson,
    McpServerUpdate,
    Name,
    apply_config,
    server_json,
)
from scrubjay.letta.tools import ToolJson, ToolRun, tool_json
from scrubjay.store import project_secrets
from scrubjay.store.mcp_servers import MCP_SERVERS, tools_of
from scrubjay.tools.mcp.refresh import ToolChangesJson

router = Router("/v1/tools/mcp/servers")


class NamedConfigUpdate(McpConfig, kw_only=True):
    server_name: Name | None = None
    mcp_server_type: Transport | None = field(default=None, name="type")
    token: str | None = None  # `auth_token`, as an update spells it
    stdio_config: McpConfig | None = None  # where an update has the command

    def config(self) -> McpConfig:
        return self.stdio_config or (replace(self, auth_token=self.token) if self.token else self)


class NamedConfig(NamedConfigUpdate, kw_only=True):
    server_name: Name


class NamedServerJson(McpServerJson):
    type: Transport


class ServerTrialJson(TypedDict):
    status: Literal["success"]
    tools: Sequence[Json]


class NamedToolJson(TypedDict):
    name: str
    description: str
    inputSchema: Json


class NamedToolResultJson(TypedDict):
    result: Any
    success: bool


def _config_json(call: Call, server: McpServer) -> NamedServerJson:
    return {**server_json(server, call.caller.admin), "type": server.transport}


async def _server(call: Call, name: str) -> McpServer:
    if server := await MCP_SERVERS.named(call.store, name):
        return server
    raise NotFound(f"No MCP server is named {name[:100]!r}.")


async def _tools(call: Call, server_name: str) -> dict[str, Tool]:
    """By the names that the server gives them."""
    server = await _server(call, server_name)
    await mcp_servers.list_mcp_tools(call, server.id)  # reads them, if that has never succeeded
    return {tool.mcp_name or tool.name: tool for tool in await tools_of(call.store, server.id)}


async def _tool(call: Call, server_name: str, name: str) -> Tool:
    if tool := (await _tools(call, server_name)).get(name):
        return tool
    raise NotFound(f"The MCP server {server_name} has no tool {name[:100]!r}.")


@router.get()
async def list_named_servers(call: Call) -> dict[str, NamedServerJson]:
    return {server.name: _config_json(call, server) for server in await MCP_SERVERS.all(call.store)}


@router.put()
async def add_named_server(call: Call, body: NamedConfig) -> list[NamedServerJson]:
    """Returns all the servers."""
    await mcp_servers.create_mcp_server(call, McpServerCreate(body.server_name, body.config()))
    return list((await list_named_servers(call)).values())


@router.post("/test")
async def try_server(call: Call, body: NamedConfig) -> ServerTrialJson:
    """Lists the server's tools, and stores nothing."""
    blank = McpServer(id=new_id("mcp_server"), name=body.server_name, transport="streamable_http")
    server, clients = apply_config(blank, body.config(), call.caller.admin), call.node.mcp
    await clients.check(server)
    try:
        tools = await clients.list_tools(call.store, server, await project_secrets.values(call.store))
    finally:
        clients.disconnect(server.id)
    return {"status": "success", "tools": tools}


@router.patch("/{server_name}")
async def update_named_server(call: Call, server_name: str, body: NamedConfigUpdate) -> NamedServerJson:
    id = (await _server(call, server_name)).id
    await mcp_servers.update_mcp_server(call, id, McpServerUpdate(body.server_name, body.config()))
    return _config_json(call, await MCP_SERVERS.get(call.store, id))


@router.delete("/{server_name}")
async def delete_named_server(call: Call, server_name: str) -> list[NamedServerJson]:
    """Returns the servers that are left."""
    await mcp_servers.delete_mcp_server(call, (await _server(call, server_name)).id)
    return list((await list_named_servers(call)).values())


@router.post("/{server_name}/resync")
async def refresh_named_server(call: Call, server_name: str, agent_id: str | None = None) -> ToolChangesJson:
    return await mcp_servers.refresh_mcp_server(call, (await _server(call, server_name)).id, agent_id)


@router.get("/{server_name}/tools")
async def list_named_tools(call: Call, server_name: str) -> list[NamedToolJson]:
    tools = await _tools(call, server_name)
    return [{"name": name, "description": t.description, "inputSchema": t.parameters} for name, t in tools.items()]


@router.post("/{server_name}/{tool_name}")
async def add_named_tool(call: Call, server_name: str, tool_name: str) -> ToolJson:
    """Returns the tool to attach. A server's tools are all stored when it is added."""
    return tool_json(await _tool(call, server_name, tool_name))


@router.post("/{server_name}/tools/{tool_name}/execute")
async def run_named_tool(call: Call, server_name: str, tool_name: str, body: ToolRun) -> NamedToolResultJson:
    tool = await _tool(call, server_name, tool_name)
    done = await mcp_servers.run_mcp_tool(call, tool.mcp_server_id or "", tool.id, body)
    ok = done["status"] == "success"
    return {"result": done["func_return"] if ok else done["stderr"][-1], "success": ok}
