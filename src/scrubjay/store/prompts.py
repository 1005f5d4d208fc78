"""Queries on what models have been shown."""

from collections.abc import Collection

import msgspec

from scrubjay.domain.conversations import MemoryView
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.domain.text import to_json
from scrubjay.store.sql import Row, Sql, Tx, cached, value

_decode_view = msgspec.json.Decoder(MemoryView).decode


def _load_view(sql: Sql, row: Row) -> MemoryView:
    return _decode_view(row[0])


async def view_of(sql: Sql, conversation_id: str, agent_id: str) -> MemoryView | None:
    query = "SELECT data FROM memory_views WHERE conversation_id = ? AND agent_id = ?"
    views = await cached(sql, "view", conversation_id, _load_view, query, conversation_id, agent_id)
    return views[0] if views else None


async def save_view(tx: Tx, conversation_id: str, agent_id: str, view: MemoryView) -> None:
    await tx.rows(
        "INSERT INTO memory_views (conversation_id, agent_id, data) VALUES (?, ?, ?)"
        " ON CONFLICT (conversation_id, agent_id) DO UPDATE SET data = excluded.data",
        *(conversation_id, agent_id, to_json(view)),
    )


async def drop_views(tx: Tx, conversation_id: str) -> None:
    """Has the next prompt show the blocks as they are now, in place of an older rendering and notes."""
    await tx.rows("DELETE FROM memory_views WHERE conversation_id = ?", conversation_id)


async def save_head(tx: Tx, agent_id: str, scope_id: str, digest: str, head: bytes, context: bytes) -> None:
    """`scope_id` is the conversation's stored one. No two scopes may share a digest."""
    await tx.rows(
        "INSERT INTO prompt_heads (agent_id, scope_id, digest, data, context) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(agent_id, scope_id or None, digest, head.decode(), context.decode()),
    )


async def drop_heads(tx: Tx, conversation_id: str, keys: Collection[tuple[str, str]]) -> None:
    """A key is an agent's id and a digest. The conversation's next step stores its own head again."""
    await tx.many("DELETE FROM prompt_heads WHERE agent_id = ? AND digest = ?", sorted(keys))
    await drop_views(tx, conversation_id)


async def context_of(sql: Sql, agent_id: str, digest: str) -> Json | None:
    """The description of the run context that a head came from."""
    data = await value(sql, "SELECT context FROM prompt_heads WHERE agent_id = ? AND digest = ?", agent_id, digest)
    return msgspec.json.decode(data, type=Json) if data else None


async def head_of(sql: Sql, agent_id: str, digest: str) -> tuple[str, list[ToolSpec]] | None:
    """A system message and its tools."""
    data = await value(sql, "SELECT data FROM prompt_heads WHERE agent_id = ? AND digest = ?", agent_id, digest)
    return msgspec.json.decode(data, type=tuple[str, list[ToolSpec]]) if data else None
