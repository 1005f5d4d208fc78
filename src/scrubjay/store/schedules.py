"""Queries on schedules and their logs."""

from collections.abc import Container
from datetime import datetime

from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import from_micros, is_id, micros
from scrubjay.domain.schedules import Schedule, ScheduleRun
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql, Tx, value
from scrubjay.store.table import Table

TOPIC = "schedules"
LOG_LINES = 2000
LISTED = "source != 'dropped'"

_CONFIGURED = ("config", "heartbeat", "dropped")

SCHEDULES = Table(
    "schedules",
    Schedule,
    "Schedule",
    {
        "agent_id": lambda s: s.agent_id,
        "audience": lambda s: s.audience,
        "user_id": lambda s: s.sender.user_id if s.sender else None,
        "conversation_id": lambda s: s.conversation_id,
        "name": lambda s: s.job.name,
        "source": lambda s: "dropped" if s.dropped_at else s.source,
        "next_at": lambda s: micros(s.next_at) if s.next_at else None,
    },
)
SCHEDULE_RUNS = Table(
    "firings",
    ScheduleRun,
    "Schedule run",
    {
        "schedule_id": lambda r: r.schedule_id,
        "number": lambda r: r.number,
        "agent_id": lambda r: r.agent_id,
        "run_id": lambda r: r.run_id,
    },
    fixed={"audience": lambda r: r.audience},
)


async def named(sql: Sql, name: str) -> list[Schedule]:
    """A reminder's name is only a label, which its agent chose."""
    where = f"name = ? AND source != 'agent' AND {LISTED}"
    return await SCHEDULES.select(sql, where, name, tail="ORDER BY seq LIMIT 2")


async def resolve(sql: Sql, id_or_name: str) -> Schedule:
    if is_id("schedule", id_or_name):
        return await SCHEDULES.get(sql, id_or_name)
    found = await named(sql, id_or_name)
    if not found:
        raise NotFound(f"No schedule is named {id_or_name!r}.")
    if len(found) > 1:
        raise Invalid(f"Several schedules are named {id_or_name!r}. Use an id, such as {found[0].id}.")
    return found[0]


async def from_config(tx: Tx) -> list[Schedule]:
    return await SCHEDULES.select(tx, "source IN (?, ?, ?)", *_CONFIGURED, tail=f"ORDER BY seq {tx.for_update}")


async def dropped(tx: Tx) -> list[Schedule]:
    return await SCHEDULES.select(tx, "source = 'dropped'", tail=f"ORDER BY seq {tx.for_update}")


async def heartbeat_of(sql: Sql, agent_id: str) -> Schedule | None:
    return await SCHEDULES.first(sql, "agent_id = ? AND source = 'heartbeat' AND next_at IS NOT NULL", agent_id)


async def of_key(tx: Tx, key_id: str) -> list[Schedule]:
    found = await SCHEDULES.select(tx, "source IN ('api', 'message', 'agent')", tail="ORDER BY seq")
    locked = [await SCHEDULES.lock_if_exists(tx, each.id) for each in found if each.key_id == key_id]
    return [each for each in locked if each]


async def idle_jobs(sql: Sql, agent_id: str) -> list[Schedule]:
    """Those made through the API that are paused or done."""
    return await SCHEDULES.select(
        sql, "agent_id = ? AND source = 'api' AND next_at IS NULL", agent_id, tail="ORDER BY seq"
    )


async def reminders(sql: Sql) -> list[Schedule]:
    return await SCHEDULES.select(sql, "source = 'agent'")


async def reminders_of(sql: Sql, agent_id: str, audience: str, *, with_fired: bool = False) -> list[Schedule]:
    """Those that are still to come. `with_fired` adds the rest, such as a one-time reminder whose turn is running."""
    where = "audience = ? AND agent_id = ? AND source = 'agent'"
    return await SCHEDULES.select(sql, where if with_fired else f"{where} AND next_at IS NOT NULL", audience, agent_id)


async def due(sql: Sql, now: datetime, limit: int, declared: Container[str]) -> list[tuple[str, str]]:
    """Project and id, of every project. Of the schedules that come from a config, only those in `declared`."""
    query = "SELECT project, id, source FROM schedules WHERE next_at <= ? ORDER BY next_at LIMIT ?"
    scanned = limit
    while True:
        rows = await sql.rows(query, micros(now), scanned)
        found = [(project, id) for project, id, source in rows if source not in _CONFIGURED or id in declared]
        if len(found) >= limit or len(rows) < scanned:
            return found[:limit]
        scanned *= 8


async def earliest(sql: Sql, after: datetime) -> datetime | None:
    """Of every project."""
    found = await value(sql, "SELECT min(next_at) FROM schedules WHERE next_at > ?", micros(after))
    return None if found is None else from_micros(found)


async def log(tx: Tx, entry: ScheduleRun) -> None:
    await SCHEDULE_RUNS.insert(tx, entry)
    if entry.number > LOG_LINES:
        query = "DELETE FROM firings WHERE schedule_id = ? AND number <= ?"
        await tx.rows(query, entry.schedule_id, entry.number - LOG_LINES)


async def entry_of_run(sql: Sql, run_id: str) -> ScheduleRun | None:
    return await SCHEDULE_RUNS.first(sql, "run_id = ?", run_id)


async def drop_orphaned_logs(tx: Tx, before: datetime) -> None:
    """Old lines of the schedules that are gone, of every project."""
    await tx.rows(
        "DELETE FROM firings WHERE created_at < ?"
        " AND NOT EXISTS (SELECT 1 FROM schedules WHERE schedules.id = firings.schedule_id)",
        micros(before),
    )


async def count_running(sql: Sql) -> int:
    """Scheduled runs that some node is working on, of every project."""
    query = "SELECT count(*) FROM queue q CROSS JOIN firings f WHERE f.run_id = q.run_id AND q.node IS NOT NULL"
    return int(await value(sql, query))


async def page(
    sql: Sql, page: Page, agent_id: str | None, source: str | None, audience: str | None = None
) -> list[Schedule]:
    where = Where(LISTED).equal(agent_id=agent_id, source=source)
    return await SCHEDULES.page(sql, page, where if audience is None else where.narrow("audience = ?", audience))


async def page_runs(
    sql: Sql, page: Page, *, schedule_id: str | None = None, agent_id: str | None = None
) -> list[ScheduleRun]:
    return await SCHEDULE_RUNS.page(sql, page, Where().equal(schedule_id=schedule_id, agent_id=agent_id))
