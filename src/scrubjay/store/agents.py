"""Queries on agents."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from scrubjay.domain.agents import Agent, LastRun
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import Value, from_micros, is_id, micros
from scrubjay.store import tags
from scrubjay.store.paging import Page, Where, json_field, page_rows
from scrubjay.store.sql import IN_PROJECT, Sql, Tx, marks
from scrubjay.store.table import Table

AGENTS = Table(
    "agents",
    Agent,
    "Agent",
    {
        "name": lambda a: a.name,
        "hidden": lambda a: int(a.hidden),
        "updated_at": lambda a: micros(a.updated_at or a.created_at),
    },
    secrets=["secrets"],
)

AgentOrder = Literal["created_at", "updated_at", "last_run_completion"]


class AgentFilter(Value, frozen=True):
    name: str | None = None
    name_contains: str | None = None
    tags: Sequence[str] = ()
    match_all_tags: bool = False
    block_id: str | None = None
    last_stop_reason: str | None = None
    fields: dict[str, str | None] = {}  # text fields of the record that must be equal
    with_hidden: bool = False


async def insert(tx: Tx, agent: Agent) -> None:
    seq = await AGENTS.insert(tx, agent)
    await tx.rows("INSERT INTO last_runs (id, project, seq) VALUES (?, ?, ?)", agent.id, tx.project, seq)
    await tags.add(tx, "agent", agent.id, agent.tags)


async def update(tx: Tx, agent: Agent) -> None:
    await AGENTS.update(tx, agent)
    await tags.put(tx, "agent", agent.id, agent.tags)


async def resolve(sql: Sql, id_or_name: str) -> Agent:
    if is_id("agent", id_or_name):
        return await AGENTS.get_cached(sql, "agent", id_or_name)
    found = await AGENTS.select(sql, "name = ?", id_or_name, tail="ORDER BY seq LIMIT 2")
    if not found:
        raise NotFound(f"No agent is named {id_or_name!r}.")
    if len(found) > 1:
        raise Invalid(f"Several agents are named {id_or_name!r}. Use an id, such as {found[0].id}.")
    return found[0]


async def where(sql: Sql, wanted: AgentFilter) -> Where:
    found = Where(None if wanted.with_hidden else "hidden = 0").contains("name", wanted.name_contains)
    if wanted.name is not None:
        found.narrow("name = ?", wanted.name)
    for name, value in wanted.fields.items():
        found.matches(json_field(sql, name), value)
    await tags.require(sql, found, "agent", wanted.tags, wanted.match_all_tags)
    if wanted.block_id:
        await found.linked(sql, "agent_blocks", "agent_id", "block_id = ?", wanted.block_id)
    return found.matches("(SELECT r.stop_reason FROM last_runs r WHERE r.id = agents.id)", wanted.last_stop_reason)


async def page(sql: Sql, page: Page, where: Where, order_by: AgentOrder = "created_at") -> list[Agent]:
    if order_by != "last_run_completion":
        return await AGENTS.page(sql, page, where, order_by)
    if where.indexed:
        return await AGENTS.page(sql, page, where, "(SELECT r.completed_at FROM last_runs r WHERE r.id = agents.id)")
    listed = Where().scan(f"EXISTS (SELECT 1 FROM agents WHERE agents.id = last_runs.id AND {where})", *where.args)
    ids = [row[0] for row in await page_rows(sql, "last_runs", "id", page, listed, "completed_at")]
    found = await AGENTS.by_ids(sql, ids)
    return [found[id] for id in ids if id in found]


async def last_runs(sql: Sql, agent_ids: Sequence[str]) -> dict[str, LastRun]:
    query = f"SELECT id, completed_at, duration_ms, stop_reason FROM last_runs WHERE id IN ({marks(agent_ids)})"
    return {
        id: LastRun(from_micros(completed_at) if completed_at else None, duration_ms, stop_reason)
        for id, completed_at, duration_ms, stop_reason in await sql.rows(query, *agent_ids)
    }


def set_last_run(tx: Tx, agent_id: str, run: LastRun, *, unless_locked: bool = False) -> None:
    """`unless_locked` skips the write if another run has the row, so an agent's turns don't wait for each other."""
    skipping = unless_locked and tx.for_update
    row = f"(SELECT id FROM last_runs WHERE id = ?{tx.for_update} SKIP LOCKED)" if skipping else "?"
    tx.later(
        f"UPDATE last_runs SET completed_at = ?, duration_ms = ?, stop_reason = ? WHERE id = {row} AND {IN_PROJECT}",
        *(micros(run.completed_at) if run.completed_at else 0, run.duration_ms, run.stop_reason, agent_id, tx.project),
    )


async def tool_ids(sql: Sql, agent_ids: Sequence[str]) -> dict[str, list[str]]:
    held = defaultdict(list)
    query = f"SELECT agent_id, tool_id FROM agent_tools WHERE agent_id IN ({marks(agent_ids)})"
    for agent_id, tool_id in await sql.rows(query, *agent_ids):
        held[agent_id].append(tool_id)
    return held


async def page_with_budget(sql: Sql, page: Page, declared_ids: Sequence[str]) -> list[Agent]:
    """Those agents, and the ones whose profile may set a budget. Inside a JSON string the quote would be escaped."""
    declared = f" OR id IN ({marks(declared_ids)})" if declared_ids else ""
    return await AGENTS.page(sql, page, Where().scan(f"data LIKE ?{declared}", '%budget":{"%', *declared_ids))
