"""Handles an imported tool or MCP server whose name is taken: compares the two, and renames references."""

from collections.abc import Iterable, Iterator, Mapping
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

Renames = Mapping[str, str]  # from a tool's name in the file to its stored name

_MAX_NAME_LENGTH = 64  # that providers take for a tool
_BEHAVIOR_FIELDS = ("source_code", "parameters", "description", "pip_requirements", "return_char_limit", "idempotent")


def candidate_names(name: str) -> Iterator[str]:
    """The name, then NAME_2 and so on. The order is fixed, so a second import finds what the first one stored."""
    yield name
    for suffix in (f"_{number}" for number in count(2)):
        yield name[: _MAX_NAME_LENGTH - len(suffix)] + suffix


def same_tool(stored: Tool, tool: Tool) -> bool:
    if stored.mcp_server_id or tool.mcp_server_id:
        return (stored.mcp_server_id, stored.mcp_name or stored.name) == (tool.mcp_server_id, tool.mcp_name)
    if bool(stored.default_requires_approval) != bool(tool.default_requires_approval):
        return False
    return all(getattr(stored, name) == getattr(tool, name) for name in _BEHAVIOR_FIELDS)


def same_server(stored: McpServer, server: McpServer) -> bool:
    """Ignores credentials, which exports leave out. A server without an address matches by name alone."""

    def address(each: McpServer) -> tuple[object, ...]:
        return each.transport, each.command, each.args, without_credentials(each.url)

    # Letta's files have neither a folder nor a login, so only those that a file names can differ.
    alike = server.cwd in ("", stored.cwd) and server.oauth.client_id in (None, stored.oauth.client_id)
    return not (server.url or server.command) or (alike and address(stored) == address(server))


def rename_in_agent(agent: Agent, renames: Renames) -> Agent:
    def in_policy(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: in_policy(each, key) for key, each in value.items()}
        return [renames.get(name, name) for name in value] if key in ("allow", "deny", "add", "ask") else value

    policy = {"tools": in_policy(agent.profile["tools"])} if "tools" in agent.profile else {}
    rules = tuple(renamed(rule, renames) for rule in agent.tool_rules)
    return replace(agent, tool_rules=rules, profile=agent.profile | policy)


def rename_in_histories(histories: Iterable[History], by_agent: Mapping[str, Renames]) -> list[History]:
    return [_rename_in_history(each, by_agent[each.conversation.agent_id]) for each in histories]


def _rename_in_history(history: History, renames: Renames) -> History:
    """Renames calls and results, so that the model sees callable names and a pending approval finds its tool."""

    def part(each: Part) -> Part:
        named = isinstance(each, ToolCall | ToolResult) and renames.get(each.name)
        return replace(each, name=named) if named else each

    if not renames:
        return history
    return replace(history, messages=[replace(m, parts=tuple(map(part, m.parts))) for m in history.messages])
