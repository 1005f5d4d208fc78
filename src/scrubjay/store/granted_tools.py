"""The one query on tools that every turn makes."""

from collections.abc import Collection

from scrubjay.domain.tools import Tool
from scrubjay.store.sql import Sql, marks
from scrubjay.store.tools import TOOLS

_HELD = "SELECT t.data, 1 FROM agent_tools h JOIN tools t ON t.id = h.tool_id WHERE h.agent_id = ?"


async def held_or_named(sql: Sql, agent_id: str, names: Collection[str]) -> list[tuple[Tool, bool]]:
    """The agent's tools and those with the given names, each with whether the agent holds it."""
    if not names:
        return [(TOOLS.load(sql, row), True) for row in await sql.rows(_HELD, agent_id)]
    query = f"{_HELD} UNION ALL SELECT data, 0 FROM tools WHERE name IN ({marks(list(names))}) AND project = ?"
    return [(TOOLS.load(sql, row), bool(row[1])) for row in await sql.rows(query, agent_id, *names, sql.project)]
