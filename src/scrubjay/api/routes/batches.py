"""Batch sends: one request that starts turns of many agents, with any provider."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.routing import Call, Router
from scrubjay.api.wire.sending import SendBody
from scrubjay.domain.batches import Batch
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import Json, Value, new_id
from scrubjay.domain.runs import ContextRequest
from scrubjay.engine.batches import BATCH_ID
from scrubjay.store import messages
from scrubjay.store.batches import BATCHES
from scrubjay.store.paging import Page, unknown_cursor
from scrubjay.store.sql import Tx
from scrubjay.tools.addresses import check_url, host_of
from scrubjay.transfer.rows import write_row

router = Router("/v1/messages/batches")

_MESSAGES_PAGE = Page(limit=100)


class BatchCreate(Value, frozen=True):
    requests: Annotated[list[SendBody], Meta(min_length=1, max_length=1000)]
    callback_url: str | None = None


def _batch_json(batch: Batch) -> Json:
    names = ("id", "created_at", "updated_at", "completed_at", "status", "callback_url", "run_ids")
    counts = {"requests": len(batch.run_ids), "unfinished": len(batch.waiting)}
    return {name: getattr(batch, name) for name in names} | {"job_type": "batch", "metadata": counts}


@router.post()
async def create_batch(call: Call, body: BatchCreate) -> Json:
    """Each request is the body of a send, with an `agent_id`. All are accepted, or none."""
    id, admin, turns = new_id("job"), call.caller.admin, []
    if body.callback_url:
        host_of(body.callback_url)
        if not admin:
            await check_url(body.callback_url)
    for send in body.requests:
        if not send.agent_id or send.callback_url or send.streaming:
            raise Invalid("Each request needs an agent_id, and can't stream or have a callback_url of its own.")
        if send.override_model:
            call.runtime.contexts.model_for(send.override_model)
        request = ContextRequest(send.agent_id, call.store.project, requested_model=send.override_model)
        options = replace(send.options(admin=admin), background=True, metadata={BATCH_ID: id})
        turns.append((request, send.stored_messages(), options))

    async def work(tx: Tx) -> Batch:
        runs = [await call.runtime.engine.enqueue(tx, *turn) for turn in turns]
        # A repeated answer to an approval joins its earlier run, whose end this batch is not told of.
        waiting = frozenset(run.id for run in runs if run.options.metadata.get(BATCH_ID) == id)
        ids = tuple(run.id for run in runs)
        batch = Batch(id=id, run_ids=ids, waiting=waiting, callback_url=body.callback_url, public_only=not admin)
        await BATCHES.insert(tx, batch)
        return batch

    return _batch_json(await call.store.write(work))


@router.get()
async def list_batches(call: Call, page: Page) -> list[Json]:
    return [_batch_json(batch) for batch in await BATCHES.page(call.store, page)]


@router.get("/{batch_id}")
async def retrieve_batch(call: Call, batch_id: str) -> Json:
    return _batch_json(await BATCHES.get(call.store, batch_id))


@router.get("/{batch_id}/messages")
async def list_batch_messages(
    call: Call, batch_id: str, page: Page = _MESSAGES_PAGE, agent_id: str | None = None
) -> Json:
    """Stored rows, as in an agent file, in the order of the requests. A run's own route lists typed messages."""
    found = [
        message
        for run_id in (await BATCHES.get(call.store, batch_id)).run_ids
        for message in await messages.of_run(call.store, run_id)
        if message.origin is None and agent_id in (None, message.agent_id)
    ][:: 1 if page.order == "asc" else -1]
    places = {message.id: place for place, message in enumerate(found)}
    for cursor in {page.after, page.before} - {None, *places}:
        raise unknown_cursor(cursor or "")
    shown = found[places[page.after] + 1 if page.after else 0 : places.get(page.before or "")][: page.limit]
    return {"messages": [write_row(m, m.id, {}) | {"agent_id": m.agent_id, "run_id": m.run_id} for m in shown]}


@router.patch("/{batch_id}/cancel")
async def cancel_batch(call: Call, batch_id: str) -> None:
    batch = await BATCHES.get(call.store, batch_id)
    # Last first, so that no cancelled run makes way for one that is about to be cancelled.
    for run_id in reversed(batch.run_ids):
        if run_id in batch.waiting:
            with suppress(NotFound):
                await call.runtime.engine.cancel(call.store, run_id)
