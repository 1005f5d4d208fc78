"""Batch sends: one request that starts turns of many agents, with any provider."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.routes.letta.submit import key_of
from scrubjay.api.routing import Call, Router
from scrubjay.domain.batches import Batch
from scrubjay.domain.errors import Conflict, Invalid, NotFound
from scrubjay.domain.records import Json, Value, new_id
from scrubjay.domain.runs import ContextRequest
from scrubjay.engine.runs.batches import BATCH_ID, reopen
from scrubjay.letta.send import SendBody
from scrubjay.store import messages
from scrubjay.store.batches import BATCHES
from scrubjay.store.paging import Page, unknown_cursor
from scrubjay.store.sql import Tx
from scrubjay.tools.addresses import check_url, host_of
from scrubjay.transfer.agent_file.rows import write_row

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
    header = call.request.headers.get("idempotency-key")
    for place, send in enumerate(body.requests):
        if not send.agent_id or send.callback_url or send.streaming:
            raise Invalid("Each request needs an agent_id, and can't stream or have a callback_url of its own.")
        if send.override_model:
            call.node.model_names.model_for(send.override_model)
        project, said = call.store.project, send.stored_messages(call.caller.decider)
        request = ContextRequest(send.agent_id, project, requested_model=send.override_model, thinking=send.thinking)
        options = replace(send.options(admin=admin), background=True, metadata={BATCH_ID: id})
        turns.append((request, said, options, None, key_of(call, said, send.otid or (header and f"{header}/{place}"))))

    async def work(tx: Tx) -> Batch:
        runs = {run.id: run for run in [await call.node.inbox.enqueue(tx, *turn) for turn in turns]}
        # A repeat joins its earlier run, whose end this batch would not be told of.
        if repeated := next((run for run in runs.values() if run.options.metadata.get(BATCH_ID) != id), None):
            earlier = await BATCHES.find(tx, repeated.options.metadata.get(BATCH_ID, ""))
            if earlier and earlier.run_ids == tuple(runs):
                return await reopen(tx, earlier.id, runs.values())
            raise Conflict(f"One of the requests repeats the one that started {repeated.id}. Leave it out.")
        batch = Batch(
            id=id, run_ids=tuple(runs), waiting=frozenset(runs), callback_url=body.callback_url, public_only=not admin
        )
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
                await call.node.engine.cancel(call.store, run_id)
