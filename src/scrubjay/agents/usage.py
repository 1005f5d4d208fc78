"""Reports of what agents have spent, for the API and for Python."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, NotRequired, TypedDict, cast, get_args

from msgspec import Meta

from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import Json, Value
from scrubjay.store import keys, spending
from scrubjay.store.agents import AGENTS
from scrubjay.store.spending import Dimension
from scrubjay.store.sql import Store


class UsageQuery(Value, frozen=True):
    group_by: tuple[str, ...] = ()  # each may hold several, with commas
    start_date: date = date.min
    end_date: date = date.max  # included
    agent_id: str | None = None
    model: str | None = None
    key_id: str | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = 0


def dimensions(given: Iterable[str]) -> list[Dimension]:
    names = list(dict.fromkeys(name.strip() for each in given for name in each.split(",") if name.strip()))
    if unknown := [name for name in names if name not in get_args(Dimension)]:
        raise Malformed(f"Usage can't be grouped by {unknown[0][:40]!r}. Use {', '.join(get_args(Dimension))}.")
    return cast(list[Dimension], names)


class UsageRowJson(TypedDict):
    """Of the optional fields, it has those that the report is grouped by."""

    calls: int
    unpriced_calls: int
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost_usd: float | None
    model: NotRequired[str | None]
    agent_id: NotRequired[str | None]
    agent_name: NotRequired[str | None]
    user_id: NotRequired[str | None]
    key_id: NotRequired[str | None]
    key_name: NotRequired[str | None]
    project: NotRequired[str | None]
    day: NotRequired[str | None]


async def usage_report(store: Store, query: UsageQuery, audience: str | None, *, all_projects: bool) -> list[Json]:
    """One row for each group, or with no groups the total. With `all_projects`, grouping by project lists them all."""
    if query.end_date < query.start_date:
        raise Malformed("end_date is before start_date.")
    group_by = dimensions(query.group_by)
    project = None if all_projects and "project" in group_by else store.project
    only = {"project": project, "audience": audience}
    only |= {"agent_id": query.agent_id, "model": query.model, "key_id": query.key_id}
    rows = await spending.report(store, group_by, query.start_date, query.end_date, only, query.limit, query.offset)
    if "agent" in group_by:
        for name in {row.get("project", store.project) for row in rows}:
            own = [row for row in rows if row.get("project", store.project) == name]
            agents = await AGENTS.by_ids(store.within(name), {row["agent_id"] for row in own if row["agent_id"]})
            for row in own:
                row["agent_name"] = agents[row["agent_id"]].name if row["agent_id"] in agents else None
    if "key" in group_by:
        names = {key.id: key.name for key in await keys.all_keys(store)}
        for row in rows:
            row["key_name"] = names.get(row["key_id"])
    return rows
