"""Stores Python tools, gives tools to agents, and keeps the agents' tool rules in step."""

from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Conflict
from scrubjay.domain.records import Json, now
from scrubjay.domain.tool_rules import ToolRule, has_rule, renamed
from scrubjay.domain.tools import Tool
from scrubjay.store import agents as agent_store
from scrubjay.store import tools as tool_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Duplicate, Tx
from scrubjay.store.tools import TOOLS


def _changed(old: Tool, changes: Json) -> Tool:
    """Packages are code too, so a tool stays untrusted while it keeps those that a named key chose."""
    if old.public_only and old.pip_requirements and "pip_requirements" not in changes:
        changes = changes | {"public_only": True}
    return replace(old, **changes)


async def upsert_tool(tx: Tx, new: Tool, changes: Json) -> Tool:
    if await tool_store.insert_unless_named(tx, new):
        return new
    old = await TOOLS.named(tx, new.name)
    if old is None:
        raise Conflict(f"The tool {new.name} was deleted just now. Try again.")
    old = await TOOLS.lock(tx, old.id)
    if old.mcp_server_id:
        raise Conflict(f"An MCP server's tool is already named {new.name}.")
    tool = replace(new, id=old.id, created_at=old.created_at) if old.is_builtin else _changed(old, changes)
    await TOOLS.update(tx, replace(tool, updated_at=now()))
    return tool


async def _rename_in_rules(tx: Tx, old: Tool, new_name: str) -> None:
    """Rules name their tools, so a new name would slip past them, and past the need for approval."""
    for agent_id in await tool_store.holders(tx, old.id):
        agent = await AGENTS.lock(tx, agent_id)
        rules = tuple(renamed(rule, {old.name: new_name}) for rule in agent.tool_rules)
        if rules != agent.tool_rules:
            await agent_store.update(tx, replace(agent, tool_rules=rules))


async def update_tool(tx: Tx, tool_id: str, changes: Json) -> Tool:
    old = await TOOLS.lock(tx, tool_id)
    tool = replace(_changed(old, changes), updated_at=now())
    try:
        await TOOLS.update(tx, tool)
    except Duplicate:
        raise Conflict(f"Another tool is already named {tool.name}.") from None
    if tool.name != old.name:
        await _rename_in_rules(tx, old, tool.name)
    return tool


async def set_attached(tx: Tx, agent_id: str, tool_id: str, attached: bool) -> Agent:
    """Detaching succeeds even if the tool was deleted, so a client can clean up in either order."""
    agent = await AGENTS.lock(tx, agent_id)
    if not await tool_store.was_deleted(tx, tool_id):
        await TOOLS.get(tx, tool_id)
    others = [tool.id for tool in await tool_store.of_agent(tx, agent_id) if tool.id != tool_id]
    return await update_agent(tx, agent, tool_ids=[*others, tool_id] if attached else others)


async def require_approval(tx: Tx, agent_id: str, tool_name: str, wanted: bool) -> Agent:
    agent = await AGENTS.lock(tx, agent_id)
    if has_rule(agent.tool_rules, "requires_approval", tool_name) == wanted:
        return agent
    rules = [rule for rule in agent.tool_rules if (rule.type, rule.tool_name) != ("requires_approval", tool_name)]
    rules += [ToolRule("requires_approval", tool_name)] if wanted else []
    return await update_agent(tx, replace(agent, tool_rules=tuple(rules)))
