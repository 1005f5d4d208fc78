"""Queries for deleting scopes, and the values that they hold of a block."""

from scrubjay.domain.conversations import Conversation
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Sql, Store, Tx, value


async def ids_of_agent(sql: Sql, agent_id: str, limit: int) -> list[str]:
    return [id for (id,) in await sql.rows("SELECT id FROM scopes WHERE agent_id = ? LIMIT ?", agent_id, limit)]


async def conversations(sql: Sql, scope_id: str, limit: int = 2**31 - 1) -> list[Conversation]:
    """In an owner's scope, only those of other agents."""
    return await CONVERSATIONS.select(sql, "scope_id = ?", scope_id, tail=f"LIMIT {limit}")


async def borrowing(store: Store, agent_id: str) -> list[str]:
    """Other agents' conversations in any of this agent's scopes."""
    query = "SELECT c.id FROM scopes s JOIN conversations c ON c.scope_id = s.id"
    return [id for (id,) in await store.slow_rows(f"{query} WHERE s.agent_id = ?1 AND c.agent_id <> ?1", agent_id)]


async def archive_id(sql: Sql, scope_id: str) -> str | None:
    found: str | None = await value(sql, "SELECT id FROM archives WHERE scope_id = ?", scope_id)
    return found


async def delete(tx: Tx, scope_id: str) -> None:
    """With every row that refers to it."""
    await tx.rows("DELETE FROM scopes WHERE id = ?", scope_id)
