"""Queries on tools and who holds them."""

from collections.abc import Sequence
from contextlib import suppress

from scrubjay.domain.tools import Tool
from scrubjay.store.paging import Where
from scrubjay.store.sql import Duplicate, Sql, Tx, marks
from scrubjay.store.table import Table

TOOLS = Table(
    "tools",
    Tool,
    "Tool",
    {"name": lambda t: t.name, "tool_type": lambda t: t.tool_type, "mcp_server_id": lambda t: t.mcp_server_id},
)


async def named(sql: Sql, name: str) -> Tool | None:
    return await TOOLS.first(sql, "name = ?", name)


async def by_names(sql: Sql, names: Sequence[str]) -> dict[str, Tool]:
    return {tool.name: tool for tool in await TOOLS.select(sql, f"name IN ({marks(names)})", *names, tail="")}


async def was_deleted(sql: Sql, tool_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM tombstones WHERE id = ? AND project = ?", tool_id, sql.project))


async def insert_unless_named(tx: Tx, tool: Tool) -> bool:
    """False if the name is taken, as it can be by another node at any moment."""
    with suppress(Duplicate):
        async with tx.savepoint():
            await TOOLS.insert(tx, tool)
        return True
    return False


def matching(
    name: str | None,
    names: Sequence[str],
    ids: Sequence[str],
    search: str | None,
    types: Sequence[str],
    except_types: Sequence[str],
    builtin: bool | None,
) -> Where:
    where = Where(None if builtin is None else f"tool_type {'' if builtin else 'NOT '}LIKE 'letta%'")
    for test, values in (
        ("name IN", names),
        ("id IN", ids),
        ("tool_type IN", types),
        ("tool_type NOT IN", except_types),
    ):
        if values:
            where.add(f"{test} ({marks(values)})", *values)
    return where.contains("name", search).equal(name=name)


def held_by(agent_id: str) -> Where:
    return Where("id IN (SELECT tool_id FROM agent_tools WHERE agent_id = ?)", agent_id)


async def holders(sql: Sql, tool_id: str) -> list[str]:
    query = "SELECT agent_id FROM agent_tools WHERE tool_id = ? ORDER BY agent_id"
    return [row[0] for row in await sql.rows(query, tool_id)]


async def attach(tx: Tx, agent_id: str, tool_id: str) -> None:
    await tx.rows("INSERT INTO agent_tools (agent_id, tool_id) VALUES (?, ?) ON CONFLICT DO NOTHING", agent_id, tool_id)


async def detach(tx: Tx, agent_id: str, tool_id: str) -> bool:
    return bool(
        await tx.rows("DELETE FROM agent_tools WHERE agent_id = ? AND tool_id = ? RETURNING 1", agent_id, tool_id)
    )


async def of_agent(sql: Sql, agent_id: str) -> list[Tool]:
    """By name, so that the prompt's tool list never changes order."""
    query = "SELECT t.data FROM agent_tools h JOIN tools t ON t.id = h.tool_id WHERE h.agent_id = ?"
    return sorted((TOOLS.load(sql, row) for row in await sql.rows(query, agent_id)), key=lambda tool: tool.name)
