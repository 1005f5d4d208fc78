"""Queries for swarms and for messages between agents."""

from collections.abc import Sequence

from scrubjay.domain.agents import Agent
from scrubjay.domain.runs import Run
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Where
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql, marks

_TAGGED = "id IN (SELECT agent_id FROM agent_tags WHERE tag IN ({}))"


async def child(sql: Sql, parent_run_id: str, key: str) -> Run | None:
    return await RUNS.first(sql, "parent_run_id = ? AND key = ?", parent_run_id, key)


async def tagged(sql: Sql, all_of: Sequence[str], any_of: Sequence[str], but: str, limit: int) -> list[Agent]:
    where = Where("id <> ? AND hidden = 0", but)
    for tags in [*([tag] for tag in all_of), *([any_of] if any_of else [])]:
        where.add(_TAGGED.format(marks(tags)), *tags)
    return await AGENTS.select(sql, str(where), *where.args, tail=f"ORDER BY seq LIMIT {limit}")


async def with_navigation(sql: Sql) -> list[Agent]:
    """Agents whose profile may declare a handoff. Inside a JSON string the quotes would be escaped."""
    return await AGENTS.select(sql, "data LIKE ?", '%"navigation":[{%')
