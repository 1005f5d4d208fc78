"""Queries for deleting scopes, and the values that they hold of a block."""

from collections.abc import Sequence

from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.store import block_versions
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.paging import Where
from scrubjay.store.sql import Sql, Store, marks


async def ids_of_agent(sql: Sql, agent_id: str, limit: int) -> list[str]:
    return [id for (id,) in await sql.rows("SELECT id FROM scopes WHERE agent_id = ? LIMIT ?", agent_id, limit)]


async def conversations(sql: Sql, scope_id: str, limit: int = 2**31 - 1) -> list[Conversation]:
    """In an owner's scope, only those of other agents."""
    return await CONVERSATIONS.select(sql, "scope_id = ?", scope_id, tail=f"LIMIT {limit}")


async def borrowing(store: Store, agent_id: str) -> list[str]:
    """Other agents' conversations in any of this agent's scopes."""
    query = "SELECT c.id FROM scopes s JOIN conversations c ON c.scope_id = s.id"
    return [id for (id,) in await store.slow_rows(f"{query} WHERE s.agent_id = ?1 AND c.agent_id <> ?1", agent_id)]


async def audiences_of_agent(store: Store, agent_id: str) -> set[str]:
    rows = await store.slow_rows("SELECT DISTINCT audience FROM scopes WHERE agent_id = ?", agent_id)
    return {audience for (audience,) in rows}


async def base_ids_of_agent(store: Store, agent_id: str) -> list[str]:
    """One id for each audience that the agent has a scope for, and the owner's."""
    return [Scope(agent_id, audience).id for audience in {OWNER, *await audiences_of_agent(store, agent_id)}]


async def value_versions(store: Store, block_ids: Sequence[str]) -> list[BlockVersion]:
    """Of every scope's value of these blocks."""
    values = f"block_id IN (SELECT id FROM blocks WHERE source_id IN ({marks(block_ids)}))"
    return await block_versions.scan(store, Where(values, *block_ids))


async def detached_values(sql: Sql, agent_id: str, scope_id: str, after: int) -> list[tuple[int, Block]]:
    """The scope's values of the blocks that an operator has taken from the agent, each with the time of that."""
    query = "SELECT b.data, d.removed_at FROM blocks b JOIN detached_blocks d ON d.block_id = b.source_id"
    query += " WHERE b.scope_id = ? AND d.agent_id = ? AND d.removed_at > ?"
    return [(row[1], BLOCKS.load(sql, row)) for row in await sql.rows(query, scope_id, agent_id, after)]
