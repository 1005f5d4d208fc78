"""The one query on tools that every turn makes."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import msgspec

from scrubjay.domain.tools import Tool
from scrubjay.store.sql import Row, Sql, cached, marks

_HELD = "SELECT t.data, 1 FROM agent_tools h JOIN tools t ON t.id = h.tool_id WHERE h.agent_id = ?"

_decode = msgspec.json.Decoder(Tool).decode
_decode_shared = lru_cache(256)(_decode)  # most agents hold the same few
_MOST_SHARED_CHARS = 8000


def _load(sql: Sql, row: Row) -> tuple[Tool, bool]:
    return (_decode_shared if len(row[0]) <= _MOST_SHARED_CHARS else _decode)(row[0]), bool(row[1])


async def held_or_named(sql: Sql, agent_id: str, names: Collection[str]) -> Sequence[tuple[Tool, bool]]:
    """The agent's tools and those with the given names, each with whether the agent holds it."""
    if not names:
        return await cached(sql, "tools", agent_id, _load, _HELD, agent_id)
    query = f"{_HELD} UNION ALL SELECT data, 0 FROM tools WHERE name IN ({marks(list(names))}) AND project = ?"
    return await cached(sql, "tools", agent_id, _load, query, agent_id, *names, sql.project)
