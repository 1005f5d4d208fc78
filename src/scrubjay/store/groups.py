"""Queries on groups."""

from collections.abc import Sequence

from scrubjay.domain.groups import Group, ScopeBacklog
from scrubjay.store.paging import Page, Where, json_holds
from scrubjay.store.sql import Sql, marks
from scrubjay.store.table import Table

GROUPS = Table("agent_groups", Group, "Group", {"manager_id": lambda g: g.manager_id, "kind": lambda g: g.kind})
BACKLOGS = Table("sleeptime_backlogs", ScopeBacklog, "Backlog", fixed={"scope_id": lambda b: b.scope_id})


async def managed_by(sql: Sql, agent_ids: Sequence[str]) -> list[Group]:
    return await GROUPS.select(sql, f"manager_id IN ({marks(agent_ids)})", *agent_ids)


async def sleeptime_of(sql: Sql, agent_id: str) -> Group | None:
    return await GROUPS.first(sql, "manager_id = ? AND kind = 'sleeptime'", agent_id)


async def helps_elsewhere(sql: Sql, agent_id: str, group_id: str) -> bool:
    """Whether the agent is a member of any other sleep-time group."""
    where = f"id <> ? AND kind = 'sleeptime' AND {json_holds(sql, 'agent_ids')}"
    return await GROUPS.first(sql, where, group_id, agent_id) is not None


async def page(sql: Sql, page: Page, kind: str | None, agent_id: str | None = None) -> list[Group]:
    """With `agent_id`, only the groups that the agent manages or is a member of."""
    where = Where().equal(kind=kind)
    if agent_id:
        where.scan(f"manager_id = ? OR {json_holds(sql, 'agent_ids')}", agent_id, agent_id)
    return await GROUPS.page(sql, page, where)
