"""Makes a restored store safe to serve: revoked access stays revoked, and nothing acts on the world a second time.

Pending work in the backup is kept only if the replaced store shows that it is still pending there.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from scrubjay.agents.lifecycle import note_last_run
from scrubjay.domain.records import DEFAULT_PROJECT, micros, now
from scrubjay.engine.open_calls import open_calls
from scrubjay.engine.runs.batches import note_batch_run
from scrubjay.engine.runs.finisher import Finisher
from scrubjay.engine.runs.queue import Queue
from scrubjay.gateway.schedule_log import conclude, delivery_settled, entry_for, new_entry, record
from scrubjay.gateway.schedules import heartbeats
from scrubjay.store import messages
from scrubjay.store.backup import reconcile as reconciling
from scrubjay.store.backup.replaced import Replaced, read_replaced
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Database, Store, Tx
from scrubjay.transfer.users.erase import FoldersOf, UserErasure
from scrubjay.transfer.users.person import person_of


@dataclass(frozen=True, slots=True)
class Reconciled:
    counts: dict[str, int]  # by what was done
    problem: str | None  # why the replaced store could not tell everything
    knows_access: bool


async def reconcile(db: Database, replaced_address: str | None, folders_of: FoldersOf = lambda _: ()) -> Reconciled:
    """No server may be using `db`. `folders_of` gives the restored folders of a scope.

    Users who were erased since the backup are erased again. All the rest is one transaction.
    """
    store = Store(db, DEFAULT_PROJECT)
    replaced = await read_replaced(replaced_address, store)
    erased = await reconciling.erased_since(store, replaced)
    for project, user_id in erased:
        erasure = UserErasure(store.within(project), person_of(user_id, {}, {}), _finisher().cancel, folders_of)
        await erasure.run(record=False)  # the record of the first time is kept below

    async def work(tx: Tx) -> dict[str, int]:
        await reconciling.keep_erasures(tx, replaced)
        return {
            "users erased again": len(erased),
            "keys revoked": await reconciling.revoke_keys(tx, replaced),
            "access tokens deleted": await reconciling.delete_tokens(tx, replaced),
            "pairings revoked": await reconciling.revoke_pairings(tx, replaced),
            "runs cancelled": await _cancel_runs(tx, replaced),
            "deliveries not sent again": await _settle_outbox(tx, replaced),  # with any that a cancel has queued
            "scheduled runs skipped": await _skip_slots(tx, replaced),
            "heartbeat events dropped": await reconciling.drop_handled_events(tx, replaced, heartbeats.EVENTS),
        }

    return Reconciled(await db.write(DEFAULT_PROJECT, work), replaced.problem, replaced.knows_access)


def _finisher() -> Finisher:
    return Finisher(Queue(), [note_last_run, note_batch_run])  # the queue is never opened, so it starts nothing


async def _cancel_runs(tx: Tx, replaced: Replaced) -> int:
    unfinished = []
    for project, id in await reconciling.waiting_conversations(tx):
        pending = (await CONVERSATIONS.get(tx.within(project), id)).pending
        if pending and pending.message_id not in replaced.approvals:
            unfinished.append((project, pending.run_id))
    unfinished += [(project, id) for project, id in await reconciling.unfinished_runs(tx)]
    for project, id in unfinished:  # first, as a cancel also ends the run's children
        await _mark_calls_in_flight(tx.within(project), id)
    finisher = _finisher()
    for project, id in unfinished:
        own = tx.within(project)
        [run] = await finisher.cancel(own, id)
        if entry := await entry_for(own, run):
            error = "The run was unfinished in a backup, and was cancelled by the restore."
            await conclude(own, replace(entry, status="error", error=error), now())
    return len(unfinished)


async def _mark_calls_in_flight(tx: Tx, run_id: str) -> None:
    """Any of them may have run after the backup, so the model must not be told that it didn't."""
    run = await RUNS.get(tx, run_id)
    if still_open := open_calls(await messages.in_window(tx, run.conversation_id)):
        await RUNS.update(tx, replace(run, in_flight=tuple(call.id for call in still_open[0].calls)))


async def _settle_outbox(tx: Tx, replaced: Replaced) -> int:
    count = 0
    for project, id in await reconciling.pending_deliveries(tx):
        own = tx.within(project)
        item = replaced.deliveries.get(id) or replace(
            await OUTBOX.get(own, id),
            status="unknown",
            due_at=None,
            claimed=False,
            pieces=None,
            error="It was pending in a backup, and may have been sent before the restore.",
        )
        await OUTBOX.update(own, item)
        if item.due_at is None:
            await delivery_settled(own, item, now())
            count += 1
    return count


async def _skip_slots(tx: Tx, replaced: Replaced) -> int:
    """Logs each slot as skipped. A one-time schedule stays, paused, and can be run by hand."""
    count, moment = 0, now()
    for project, id in await reconciling.planned_schedules(tx):
        schedule = await SCHEDULES.get(own := tx.within(project), id)
        slot = schedule.next_at
        if slot is None or replaced.next_slots.get(id) == micros(slot):
            continue
        moved_up = schedule.job.at is not None and replaced.next_slots.get(id) is None
        if slot <= moment or (moved_up and replaced.last_entries.get(id, 0) > schedule.firings):
            summary = "It came due after a backup, and may have run before the restore."
            await record(own, schedule, replace(new_entry(schedule, slot, moment), status="skipped", summary=summary))
            count += 1
    return count
