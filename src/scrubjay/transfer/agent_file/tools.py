"""Tools and MCP servers in an agent file."""

import re
import shlex
from collections.abc import Collection

from msgspec.structs import replace

from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.mcp import McpServer, OAuthClient
from scrubjay.domain.records import Json
from scrubjay.domain.tools import Tool
from scrubjay.domain.urls import without_credentials
from scrubjay.letta.tools import ToolUpdate, changes_for, tool_json
from scrubjay.tools.addresses import check_url
from scrubjay.tools.schemas.json_schema import check_parameters
from scrubjay.transfer.agent_file.document import validated
from scrubjay.transfer.agent_file.entries import ServerEntry, ToolEntry

# Older versions stored these arguments in a tool's schema, though the server supplies them.
_REQUEST_HEARTBEAT, _AGENT_STATE = "request_heartbeat", "agent_state"
_LOGIN_ADDRESSES = ("issuer", "redirect_uri", "client_metadata_url")
_CODE_FIELDS = ("source_code", "source_type", "json_schema", "args_json_schema", "pip_requirements", "npm_requirements")


def server_name(entry: ToolEntry) -> str | None:
    if entry.tool_type != "external_mcp":
        return None
    tagged = (tag.removeprefix("mcp:") for tag in entry.tags if tag.startswith("mcp:"))
    return entry.mcp_server or next(tagged, None) or "unnamed"


def _without_arguments(schema: Json, names: Collection[str]) -> Json:
    parameters = schema.get("parameters")
    if not isinstance(parameters, dict) or not isinstance(properties := parameters.get("properties"), dict):
        return schema
    kept = {key: value for key, value in properties.items() if key not in names}
    parameters = parameters | {"properties": kept}
    if isinstance(required := parameters.get("required"), list):
        parameters["required"] = [name for name in required if name not in names]
    return schema | {"parameters": parameters}


def read_tool(entry: ToolEntry, raw: Json, id: str, server_id: str | None, admin: bool) -> Tool:
    """A built-in is read by name alone. Raises Invalid for a tool that can't run here."""
    tool = Tool(id=id, name=entry.name, original_name=entry.original_name, **entry.dates())
    if entry.tool_type.startswith("letta_"):
        return replace(tool, tool_type=entry.tool_type)
    schema = _without_arguments(
        entry.json_schema, [_REQUEST_HEARTBEAT] if server_id else [_REQUEST_HEARTBEAT, _AGENT_STATE]
    )
    if server_id:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", entry.name):
            raise Invalid("Its name is not 1 to 64 ASCII letters, digits, '_' or '-'.")
        parameters = check_parameters(schema.get("parameters") or {}, "json_schema.parameters")
        tool = replace(tool, tool_type="external_mcp", parameters=parameters, mcp_server_id=server_id)
        tool = replace(tool, mcp_name=entry.mcp_name or entry.name)
        raw = {key: value for key, value in raw.items() if key not in _CODE_FIELDS}
    elif not raw.get("source_code"):
        raise Invalid("It has no source code.")
    else:
        raw = raw | {"json_schema": schema and schema | {"name": entry.name}}
        tool = replace(tool, public_only=not admin or bool(raw.get("public_only")))
    return replace(tool, **changes_for(tool, validated(raw, ToolUpdate, "It")))


def read_server(entry: ServerEntry, id: str, admin: bool) -> McpServer:
    stdio = entry.server_type == "stdio"
    return McpServer(
        id=id,
        **entry.dates(),
        name=entry.server_name,
        transport=entry.server_type,
        command=entry.stdio_config.command if stdio else "",
        args=entry.stdio_config.args if stdio else (),
        url="" if stdio else entry.server_url,
        auth_header=entry.auth_header,
        cwd=entry.cwd if stdio else "",
        oauth=OAuthClient() if stdio else entry.oauth,
        trusted=admin,
    )


async def server_risks(server: McpServer) -> list[str]:
    """What the server would do that only a trusted file may ask for."""
    if server.command:
        place = f" in {server.cwd}" if server.cwd else ""
        return [f"run `{shlex.join([server.command, *server.args])}`{place} on this machine"]
    addresses = filter(None, (getattr(server.oauth, name) for name in _LOGIN_ADDRESSES))
    risks = [f"log in to {server.name} by way of {address}" for address in addresses]
    try:
        if server.url:
            await check_url(server.url)
    except Forbidden:
        risks.append(f"reach the private address {server.url}")
    except Invalid:  # it has a warning already
        pass
    return risks


def tool_entry(tool: Tool, server: McpServer | None) -> tuple[Json, Json]:
    """The entry, and its extras."""
    entry: Json = dict(tool_json(tool))
    extras = {"idempotent": entry.pop("idempotent"), "created_at": tool.created_at}
    extras |= {"original_name": tool.original_name} if tool.original_name else {}
    if tool.public_only:
        extras["public_only"] = True
    if server:
        # Letta wants source code for every tool that is not built in, though it never runs this.
        function = re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", tool.name)
        stub = f"def {function}(**arguments):\n    raise NotImplementedError\n"
        entry |= {"source_code": stub, "tags": tuple(dict.fromkeys([f"mcp:{server.name}", *tool.tags]))}
        extras |= {"mcp_server": server.name, "mcp_name": tool.mcp_name}
    return entry, extras


def server_entry(server: McpServer) -> tuple[Json, Json]:
    """The entry, and its extras. Without credentials and variables, or the parts of an address where keys are put."""
    entry: Json = {"server_name": server.name, "server_type": server.transport}
    if server.transport == "stdio":
        command = {"type": "stdio", "server_name": server.name, "command": server.command, "args": server.args}
        return entry | {"stdio_config": command}, {"cwd": server.cwd} if server.cwd else {}
    urls = {name: without_credentials(url) for name in _LOGIN_ADDRESSES if (url := getattr(server.oauth, name))}
    extras = {"oauth": replace(server.oauth, **urls)} if server.oauth != OAuthClient() else {}
    return entry | {"server_url": without_credentials(server.url), "auth_header": server.auth_header}, extras
