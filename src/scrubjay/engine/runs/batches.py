"""Keeps count of a batch's runs as they end."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from scrubjay.domain.batches import Batch
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id, now
from scrubjay.domain.runs import Delivery, Run
from scrubjay.store import outbox
from scrubjay.store.batches import BATCHES
from scrubjay.store.sql import Tx

BATCH_ID = "batch_id"  # in a run's metadata


async def reopen(tx: Tx, batch_id: str, runs: Collection[Run]) -> Batch:
    """A batch that is sent again resumes its failed runs, and waits for them once more."""
    batch = await BATCHES.lock(tx, batch_id)
    if (waiting := frozenset(run.id for run in runs if not run.finished)) - batch.waiting:
        outcomes = frozenset(run.status for run in runs if run.finished)
        batch = replace(batch, waiting=waiting, outcomes=outcomes, completed_at=None, updated_at=now())
        await BATCHES.update(tx, batch)
    return batch


async def note_batch_run(tx: Tx, run: Run, messages: Sequence[Message]) -> None:
    """A finish hook. The last run's commit also queues the callback."""
    if BATCH_ID not in run.options.metadata:
        return
    batch = await BATCHES.lock(tx, run.options.metadata[BATCH_ID])
    if run.id not in batch.waiting:
        return
    batch = replace(batch, waiting=batch.waiting - {run.id}, outcomes=batch.outcomes | {run.status}, updated_at=now())
    await BATCHES.update(tx, replace(batch, completed_at=None if batch.waiting else batch.updated_at))
    if batch.callback_url and not batch.waiting:
        item = OutboxItem(
            id=new_id("delivery"),
            kind="webhook",
            delivery=Delivery("webhook", batch.callback_url),
            text=f"The batch of {len(batch.run_ids)} has ended: {batch.status}.",
            event={"job_id": batch.id, "status": batch.status, "completed_at": batch.updated_at},
            public_only=batch.public_only,
            due_at=batch.updated_at,
        )
        await outbox.post(tx, item)
