"""Starts and cancels a batch: turns of many agents that are accepted together."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from scrubjay.context.budgets import Budgets
from scrubjay.domain.batches import Batch
from scrubjay.domain.budgets import OverBudget
from scrubjay.domain.errors import Conflict, NotFound
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest, TurnOptions
from scrubjay.engine.engine import Engine
from scrubjay.engine.runs.batches import BATCH_ID, reopen
from scrubjay.engine.runs.inbox import Inbox
from scrubjay.store.batches import BATCHES
from scrubjay.store.sql import Store, Tx

BatchItem = tuple[ContextRequest, Sequence[Message], TurnOptions, str | None]  # the last is an idempotency key


async def start_batch(
    inbox: Inbox,
    budgets: Budgets,
    store: Store,
    items: Sequence[BatchItem],
    callback_url: str | None,
    *,
    public_only: bool,
) -> Batch:
    id, refusals = new_id("job"), {}
    for request in {request for request, *_ in items}:
        try:
            await budgets.check_request(store, request)
        except OverBudget as error:
            refusals[request] = error

    async def work(tx: Tx) -> Batch:
        runs = {}
        for request, messages, options, key in items:
            options = replace(options, background=True, metadata={BATCH_ID: id})
            run = await inbox.enqueue(tx, request, messages, options, None, key, refusals.get(request))
            runs[run.id] = run
        # A repeat joins its earlier run, whose end this batch would not be told of.
        if repeated := next((run for run in runs.values() if run.options.metadata.get(BATCH_ID) != id), None):
            earlier = await BATCHES.find(tx, repeated.options.metadata.get(BATCH_ID, ""))
            if earlier and earlier.run_ids == tuple(runs):
                return await reopen(tx, earlier.id, runs.values())
            raise Conflict(f"One of the requests repeats the one that started {repeated.id}. Leave it out.")
        batch = Batch(
            id=id, run_ids=tuple(runs), waiting=frozenset(runs), callback_url=callback_url, public_only=public_only
        )
        await BATCHES.insert(tx, batch)
        return batch

    return await store.write(work)


async def cancel_batch(engine: Engine, store: Store, batch_id: str) -> None:
    batch = await BATCHES.get(store, batch_id)
    # Last first, so that no cancelled run makes way for one that is about to be cancelled.
    for run_id in reversed(batch.run_ids):
        if run_id in batch.waiting:
            with suppress(NotFound):
                await engine.cancel(store, run_id)
