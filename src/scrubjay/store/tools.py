"""Queries on tools and who holds them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache

import msgspec

from scrubjay.domain.tools import Tool
from scrubjay.store.paging import Where
from scrubjay.store.sql import Duplicate, Row, Sql, Tx, cached, marks
from scrubjay.store.table import Table

TOOLS = Table(
    "tools",
    Tool,
    "Tool",
    {"name": lambda t: t.name, "tool_type": lambda t: t.tool_type, "mcp_server_id": lambda t: t.mcp_server_id},
)

_HELD = "SELECT t.data, 1 FROM agent_tools h JOIN tools t ON t.id = h.tool_id WHERE h.agent_id = ?"
_decode = msgspec.json.Decoder(Tool).decode
_decode_shared = lru_cache(256)(_decode)  # most agents hold the same few
_MAX_SHARED_CHARS = 8000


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
    tests = {"name IN": names, "id IN": ids, "tool_type IN": types, "tool_type NOT IN": except_types}
    for test, values in tests.items():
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
    return await tx.change("DELETE FROM agent_tools WHERE agent_id = ? AND tool_id = ?", agent_id, tool_id)


async def of_agent(sql: Sql, agent_id: str) -> list[Tool]:
    """By name, so that the prompt's tool list never changes order."""
    return sorted((TOOLS.load(sql, row) for row in await sql.rows(_HELD, agent_id)), key=lambda tool: tool.name)


def _load_held(sql: Sql, row: Row) -> tuple[Tool, bool]:
    return (_decode_shared if len(row[0]) <= _MAX_SHARED_CHARS else _decode)(row[0]), bool(row[1])


async def held_or_named(sql: Sql, agent_id: str, names: Collection[str]) -> Sequence[tuple[Tool, bool]]:
    """The agent's tools and those with the given names, each with whether the agent holds it."""
    if not names:
        return await cached(sql, "tools", agent_id, _load_held, _HELD, agent_id)
    query = f"{_HELD} UNION ALL SELECT data, 0 FROM tools WHERE name IN ({marks(list(names))}) AND project = ?"
    return await cached(sql, "tools", agent_id, _load_held, query, agent_id, *sorted(names), sql.project)
