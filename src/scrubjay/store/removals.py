"""Queries on what has been taken out of blocks, and on the blocks that agents no longer hold."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from scrubjay.domain.blocks import Block
from scrubjay.domain.records import micros, now
from scrubjay.store.sql import Sql, Tx, marks, value

_TABLES = ("block_removals", "detached_blocks", "scope_removals")


class Removal(NamedTuple):
    at: int
    phrases: set[int]


def _encode(phrases: Collection[int]) -> str:
    return " ".join(f"{phrase:x}" for phrase in sorted(phrases))


def _decode(text: str) -> set[int]:
    return {int(phrase, 16) for phrase in text.split()}


async def record_edit(tx: Tx, block_id: str, phrases: set[int]) -> None:
    query = "INSERT INTO block_removals (block_id, removed_at, phrases) VALUES (?, ?, ?)"
    await tx.rows(query, block_id, micros(now()), _encode(phrases))
    await tx.rows("UPDATE detached_blocks SET by_agent = 0 WHERE block_id = ? AND by_agent = 1", block_id)


async def record_own_detach(tx: Tx, agent_id: str, block: Block) -> None:
    await tx.rows(
        "INSERT INTO detached_blocks (agent_id, block_id, by_agent, removed_at, phrases, shared)"
        " VALUES (?, ?, 1, 0, '', ?) ON CONFLICT (agent_id, block_id) DO UPDATE SET by_agent = 1",
        *(agent_id, block.id, int(block.scope == "agent")),
    )


async def record_detach(tx: Tx, agent_id: str, block: Block, phrases: set[int]) -> None:
    query = "SELECT phrases FROM detached_blocks WHERE agent_id = ? AND block_id = ?"
    earlier = _decode(await value(tx, query, agent_id, block.id) or "")
    shared = block.scope == "agent" or bool(block.hidden)  # an isolated copy may be any audience's
    await tx.rows(
        "INSERT INTO detached_blocks (agent_id, block_id, by_agent, removed_at, phrases, shared)"
        " VALUES (?, ?, 0, ?, ?, ?) ON CONFLICT (agent_id, block_id) DO UPDATE"
        " SET by_agent = 0, removed_at = excluded.removed_at, phrases = excluded.phrases, shared = excluded.shared",
        *(agent_id, block.id, micros(now()), _encode(phrases | earlier), int(shared)),
    )


async def record_in_scope(tx: Tx, scope_id: str, block_id: str, phrases: set[int]) -> None:
    query = "INSERT INTO scope_removals (scope_id, block_id, removed_at, phrases) VALUES (?, ?, ?, ?)"
    await tx.rows(query, scope_id, block_id, micros(now()), _encode(phrases))


async def in_scope(sql: Sql, scope_id: str, moment: int) -> list[Removal]:
    query = "SELECT removed_at, phrases FROM scope_removals WHERE scope_id = ? AND removed_at > ?"
    return [Removal(at, _decode(phrases)) for at, phrases in await sql.rows(query, scope_id, moment)]


async def holders_ever(sql: Sql, block_id: str) -> list[str]:
    query = "SELECT agent_id FROM {} WHERE block_id = ?1"
    rows = await sql.rows(f"{query.format('agent_blocks')} UNION {query.format('detached_blocks')}", block_id)
    return sorted(id for (id,) in rows)


async def phrases_of_block(sql: Sql, block_id: str) -> set[int]:
    rows = await sql.rows("SELECT phrases FROM block_removals WHERE block_id = ?", block_id)
    return _decode(" ".join(phrases for (phrases,) in rows))


async def detached_by_agent(sql: Sql, agent_id: str) -> set[str]:
    query = "SELECT block_id FROM detached_blocks WHERE agent_id = ? AND by_agent = 1"
    return {id for (id,) in await sql.rows(query, agent_id)}


async def since(sql: Sql, agent_id: str, held_ids: Sequence[str], moment: int, *, for_owner: bool) -> list[Removal]:
    """From the blocks that the agent holds or once held, oldest first."""
    seen = "" if for_owner else "AND shared = 1"
    rows = await sql.rows(
        f"SELECT removed_at, phrases FROM detached_blocks WHERE agent_id = ? AND removed_at > ? {seen}"
        " UNION ALL SELECT r.removed_at, r.phrases FROM detached_blocks d"
        f" JOIN block_removals r ON r.block_id = d.block_id WHERE d.agent_id = ? AND r.removed_at > ? {seen}"
        " UNION ALL SELECT removed_at, phrases FROM block_removals"
        f" WHERE block_id IN ({marks(held_ids)}) AND removed_at > ? ORDER BY 1",
        *(agent_id, moment, agent_id, moment, *held_ids, moment),
    )
    return [Removal(at, _decode(phrases)) for at, phrases in rows]


async def phrases_by_block(sql: Sql, block_ids: Sequence[str]) -> dict[str, set[int]]:
    """Every hash that is kept for the blocks, from edits and from detaching."""
    query = f"SELECT block_id, phrases FROM {{}} WHERE block_id IN ({marks(block_ids)})"
    found: dict[str, set[int]] = {}
    for table in _TABLES:
        for block_id, phrases in await sql.rows(query.format(table), *block_ids):
            found.setdefault(block_id, set()).update(_decode(phrases))
    return found


async def drop_phrases(tx: Tx, block_id: str, dropped: set[int]) -> None:
    """The rows stay, because their dates decide which memory edits a model may still see."""
    for table in _TABLES:
        for (old,) in await tx.rows(f"SELECT phrases FROM {table} WHERE block_id = ?{tx.for_update}", block_id):
            query = f"UPDATE {table} SET phrases = ? WHERE block_id = ? AND phrases = ?"
            await tx.rows(query, _encode(_decode(old) - dropped), block_id, old)
