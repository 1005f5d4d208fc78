"""Queries on the outbox."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.deliveries import DeliveryStatus, OutboxItem
from scrubjay.domain.records import from_micros, micros
from scrubjay.store.paging import Page, Where
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql, Tx, marks
from scrubjay.store.table import Table

TOPIC = "outbox"

_BEST_FIRST = ("delivered", "pending", "unknown", "not-delivered")

OUTBOX = Table(
    "outbox",
    OutboxItem,
    "Delivery",
    {
        "agent_id": lambda item: item.agent_id,
        "run_id": lambda item: item.run_id,
        "lane": lambda item: item.lane,
        "needs": lambda item: item.needs,
        "status": lambda item: item.status,
        "due_at": lambda item: micros(item.due_at) if item.due_at else None,
        "epoch": lambda item: item.epoch,
    },
    fixed={"audience": lambda item: item.audience, "unread": lambda item: int(item.announcement)},
)


async def post(tx: Tx, item: OutboxItem) -> None:
    await OUTBOX.insert(tx, item)
    if item.due_at:
        tx.notify(TOPIC)


async def heads(sql: Sql, limit: int, offered: Sequence[str], stale: datetime) -> list[tuple[str, str, datetime]]:
    """Project, id and due time of the first unsettled item of each lane, of every project, soonest first.

    One that needs something other than `offered` is left out, unless it has been due since before `stale`.
    """
    rows = await sql.rows(
        "SELECT project, id, due_at FROM outbox o WHERE due_at IS NOT NULL AND NOT EXISTS"
        " (SELECT 1 FROM outbox e WHERE e.lane = o.lane AND e.seq < o.seq AND e.due_at IS NOT NULL)"
        f" AND (needs IN ({marks(offered)}) OR due_at < ?) ORDER BY due_at LIMIT ?",
        *(*offered, micros(stale), limit),
    )
    return [(project, id, from_micros(due_at)) for project, id, due_at in rows]


async def save_claimed(tx: Tx, item: OutboxItem) -> bool:
    """False if the claim has passed to another sender."""
    return await OUTBOX.update(tx, item, "epoch = ?", item.epoch)


async def lock_unsettled(tx: Tx, lane: str) -> list[OutboxItem]:
    return await OUTBOX.select(tx, "lane = ? AND due_at IS NOT NULL", lane, tail=f"ORDER BY seq {tx.for_update}")


async def lock_unsettled_of_run(tx: Tx, run_id: str) -> list[OutboxItem]:
    return await OUTBOX.select(tx, "run_id = ? AND due_at IS NOT NULL", run_id, tail=f"ORDER BY seq {tx.for_update}")


async def statuses(sql: Sql, run_ids: Sequence[str]) -> dict[str, DeliveryStatus]:
    """By run, that of its delivery which has fared worst."""
    query = f"SELECT run_id, status FROM outbox WHERE run_id IN ({marks(run_ids)})"
    rows = await sql.rows(query, *run_ids) if run_ids else ()
    return {row[0]: row[1] for row in sorted(rows, key=lambda row: _BEST_FIRST.index(row[1]))}


def worst(*found: DeliveryStatus | None) -> DeliveryStatus | None:
    return max(filter(None, found), key=_BEST_FIRST.index, default=None)


async def has_unsettled(sql: Sql, lane: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM outbox WHERE lane = ? AND due_at IS NOT NULL LIMIT 1", lane))


async def unread(sql: Sql, lanes: Sequence[str]) -> list[OutboxItem]:
    """The announcements that their chats' conversations have not been told of, oldest first."""
    return await OUTBOX.select(sql, f"unread = 1 AND lane IN ({marks(lanes)})", *lanes, tail="ORDER BY seq + 0")


async def mark_read(tx: Tx, items: Sequence[OutboxItem]) -> None:
    await tx.many("UPDATE outbox SET unread = 0 WHERE id = ?", [(item.id,) for item in items])


async def newest(sql: Sql, lanes: Sequence[str], limit: int) -> list[OutboxItem]:
    """Newest first."""
    tail = f"ORDER BY created_at DESC, seq DESC LIMIT {limit}"
    return await OUTBOX.select(sql, f"lane IN ({marks(lanes)})", *lanes, tail=tail)


async def drop_command_replies(tx: Tx, agent_id: str, audience: str) -> None:
    query = "DELETE FROM outbox WHERE agent_id = ? AND audience = ? AND run_id IS NULL AND due_at IS NULL"
    await tx.rows(query, agent_id, audience)


async def for_terminal(sql: Sql, agent_id: str) -> list[OutboxItem]:
    """The agent's reminders that have reached neither a terminal nor a chat, oldest first."""
    where = "agent_id = ? AND status IN ('pending', 'not-delivered') AND data LIKE ?"
    found = await OUTBOX.select(sql, where, agent_id, '%"for_terminal":true%', tail="ORDER BY seq")
    return [item for item in found if item.for_terminal]


async def drop_settled(tx: Tx, before: datetime) -> None:
    """Of every project. A run keeps the mark of a delivery that failed."""
    old = "FROM outbox WHERE due_at IS NULL AND created_at < ?"
    failed = f"SELECT project, run_id, status {old} AND status IN ('not-delivered', 'unknown') AND run_id IS NOT NULL"
    for project, run_id, status in await tx.rows(f"{failed} ORDER BY run_id", micros(before)):
        run = await RUNS.lock_if_exists(own := tx.within(project), run_id)
        if run and run.dropped_delivery != "not-delivered":
            await RUNS.update(own, replace(run, dropped_delivery=status))
    await tx.rows(f"DELETE {old}", micros(before))


async def page(
    sql: Sql, page: Page, status: str | None, agent_id: str | None, run_id: str | None, *, with_notices: bool
) -> list[OutboxItem]:
    """Notices are the gateway's own messages, which belong to no agent."""
    where = Where(None if with_notices else "agent_id IS NOT NULL")
    return await OUTBOX.page(sql, page, where.equal(status=status, agent_id=agent_id, run_id=run_id))
