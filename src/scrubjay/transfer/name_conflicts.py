"""What an import does about a tool or an MCP server whose name is taken: tell them apart, and rename references."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.messages import Part, ToolCall, ToolResult
from scrubjay.domain.tool_rules import renamed
from scrubjay.domain.tools import Tool
from scrubjay.domain.urls import without_credentials
from scrubjay.transfer.bundle import History

Renames = Mapping[str, str]  # a tool's name in the file, and its name here

_LONGEST_NAME = 64  # that providers take for a tool
_OF_A_TOOLS_WORK = ("source_code", "parameters", "description", "pip_requirements", "return_char_limit", "idempotent")


def names_for(name: str) -> Iterator[str]:
    """Always in the same order, so that a second import meets what the first one stored."""
    yield name
    for suffix in (f"_{number}" for number in count(2)):
        yield name[: _LONGEST_NAME - len(suffix)] + suffix


def same_tool(stored: Tool, tool: Tool) -> bool:
    if stored.mcp_server_id or tool.mcp_server_id:
        return (stored.mcp_server_id, stored.mcp_name or stored.name) == (tool.mcp_server_id, tool.mcp_name)
    if bool(stored.default_requires_approval) != bool(tool.default_requires_approval):
        return False
    return all(getattr(stored, name) == getattr(tool, name) for name in _OF_A_TOOLS_WORK)


def same_server(stored: McpServer, server: McpServer) -> bool:
    """Credentials don't travel, so they don't count. A server that came without an address is known by name alone."""

    def place(each: McpServer) -> tuple[object, ...]:
        return each.transport, each.command, each.args, without_credentials(each.url)

    return not (server.url or server.command) or place(stored) == place(server)


def agent_with(agent: Agent, renames: Renames) -> Agent:
    def in_policy(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: in_policy(each, key) for key, each in value.items()}
        return [renames.get(name, name) for name in value] if key in ("allow", "deny", "add", "ask") else value

    policy = {"tools": in_policy(agent.profile["tools"])} if "tools" in agent.profile else {}
    rules = tuple(renamed(rule, renames) for rule in agent.tool_rules)
    return replace(agent, tool_rules=rules, profile=agent.profile | policy)


def history_with(history: History, renames: Renames) -> History:
    """So that the model reads the names that it can call, and a call that waits for approval finds its tool."""

    def part(each: Part) -> Part:
        named = isinstance(each, ToolCall | ToolResult) and renames.get(each.name)
        return replace(each, name=named) if named else each

    if not renames:
        return history
    return replace(history, messages=[replace(m, parts=tuple(map(part, m.parts))) for m in history.messages])
