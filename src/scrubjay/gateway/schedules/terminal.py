"""Hands a reminder that was set in the terminal to an open terminal. One that none collects goes to its chat."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.schedule_log import delivery_settled
from scrubjay.store import outbox, runs, schedules
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.sql import Store, Tx

TERMINAL_HEAD_START = timedelta(seconds=10)


async def seconds_to_next(store: Store, agent_id: str, now: datetime) -> float | None:
    """Until there may be a reminder to collect. None if none is set."""
    waits = []
    for reminder in await schedules.reminders_of(store, agent_id, OWNER, with_fired=True):
        if reminder.for_terminal and reminder.last_run_id and await runs.is_unfinished(store, reminder.last_run_id):
            return 0
        if reminder.for_terminal and reminder.next_at:
            waits.append(max((reminder.next_at - now).total_seconds(), 0))
    return min(waits, default=None)


async def collect(store: Store, agent_id: str, now: datetime) -> list[OutboxItem]:
    """The replies that wait, which then count as delivered."""
    waiting = await outbox.for_terminal(store, agent_id)

    async def take(tx: Tx) -> list[OutboxItem]:
        taken = []
        for seen in waiting:
            item = await OUTBOX.lock_if_exists(tx, seen.id)
            if item is None or item.claimed or item.status != seen.status:  # a chat or another terminal has it
                continue
            taken.append(replace(item, status="delivered", due_at=None, error=None, epoch=item.epoch + 1))
            await OUTBOX.update(tx, taken[-1])
            if item.status == "pending":
                await delivery_settled(tx, taken[-1], now)
                tx.notify(outbox.TOPIC)  # others may wait behind it
        return taken

    return await store.write(take) if waiting else []
