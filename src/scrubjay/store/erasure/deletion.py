"""Queries for what belongs to an agent or a conversation, but is not tied to it by a foreign key."""

from typing import Literal

from scrubjay.domain.agents import Agent
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Sql, Store, Tx


async def started_for(store: Store, owner: Literal["agent_id", "conversation_id"], id: str) -> list[str]:
    """The conversations that were opened for the tasks and questions of the owner's runs, and used for nothing else."""
    rows = await store.slow_rows(
        "SELECT DISTINCT child.conversation_id FROM runs parent JOIN runs child ON child.parent_run_id = parent.id"
        f" WHERE parent.{owner} = ? AND child.conversation_id <> 'conv-' || substr(child.agent_id, 7)"
        " AND NOT EXISTS (SELECT 1 FROM runs own WHERE own.conversation_id = child.conversation_id"
        " AND own.parent_run_id IS NULL)",
        id,
    )
    return [conversation_id for (conversation_id,) in rows]


async def drop_outcomes(tx: Tx, conversation_id: str) -> None:
    """The deliveries and the schedules' log lines of its runs, which quote the replies."""
    for table in ("outbox", "firings"):
        query = f"DELETE FROM {table} WHERE run_id IN (SELECT id FROM runs WHERE conversation_id = ?)"
        await tx.rows(query, conversation_id)


async def drop_loose_rows(tx: Tx, agent_id: str) -> None:
    """Views and notes show the agent's memory, and after a handoff they are in other agents' conversations."""
    await tx.rows("DELETE FROM messages WHERE agent_id = ? AND origin = 'note'", agent_id)
    for table in ("memory_views", "token_agents"):
        await tx.rows(f"DELETE FROM {table} WHERE agent_id = ?", agent_id)


async def block_holders(sql: Sql, block_id: str, limit: int = 100) -> set[str]:
    """The ids of some of the agents and identities that hold it."""
    query = (
        "SELECT agent_id FROM agent_blocks WHERE block_id = ?1"
        " UNION ALL SELECT identity_id FROM block_identities WHERE block_id = ?1 LIMIT ?2"
    )
    return {id for (id,) in await sql.rows(query, block_id, limit)}


async def naming_a_workspace(store: Store) -> list[Agent]:
    """The agents, in any project, whose profile may name a folder. They come without their secrets."""
    rows = await store.slow_rows("SELECT data, NULL FROM agents WHERE data LIKE ?", '%"workspace":"%')
    return [AGENTS.load(store, row) for row in rows]
