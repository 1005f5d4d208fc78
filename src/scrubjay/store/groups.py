"""Queries on groups."""

from collections.abc import Sequence

from scrubjay.domain.groups import Group
from scrubjay.store.sql import Sql, marks
from scrubjay.store.table import Table

GROUPS = Table("agent_groups", Group, "Group", {"manager_id": lambda g: g.manager_id, "kind": lambda g: g.kind})


async def managed_by(sql: Sql, agent_ids: Sequence[str]) -> list[Group]:
    return await GROUPS.select(sql, f"manager_id IN ({marks(agent_ids)})", *agent_ids)


async def sleeptime_of(sql: Sql, agent_id: str) -> Group | None:
    return await GROUPS.first(sql, "manager_id = ? AND kind = 'sleeptime'", agent_id)
