"""Queries on agents and their tags."""

from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import is_id
from scrubjay.store.sql import Sql, Tx
from scrubjay.store.table import Table

AGENTS = Table(
    "agents", Agent, "Agent", {"name": lambda a: a.name, "hidden": lambda a: int(a.hidden)}, secrets=["secrets"]
)


async def insert(tx: Tx, agent: Agent) -> None:
    await AGENTS.insert(tx, agent)
    await _write_tags(tx, agent)


async def update(tx: Tx, agent: Agent) -> None:
    await AGENTS.update(tx, agent)
    await tx.rows("DELETE FROM agent_tags WHERE agent_id = ?", agent.id)
    await _write_tags(tx, agent)


async def _write_tags(tx: Tx, agent: Agent) -> None:
    await tx.many("INSERT INTO agent_tags (agent_id, tag) VALUES (?, ?)", [(agent.id, tag) for tag in set(agent.tags)])


async def resolve(sql: Sql, id_or_name: str) -> Agent:
    if is_id("agent", id_or_name):
        return await AGENTS.get(sql, id_or_name)
    found = await AGENTS.select(sql, "name = ?", id_or_name, tail="ORDER BY seq LIMIT 2")
    if not found:
        raise NotFound(f"No agent is named {id_or_name!r}.")
    if len(found) > 1:
        raise Invalid(f"Several agents are named {id_or_name!r}. Use an id, such as {found[0].id}.")
    return found[0]
