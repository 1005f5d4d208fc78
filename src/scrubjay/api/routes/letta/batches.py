"""Batch sends: one request that starts turns of many agents, with any provider."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from scrubjay.agents import batches
from scrubjay.api.audience import fields_as_sent, resolve_audience
from scrubjay.api.routes.letta.send import turn_of
from scrubjay.api.routing import Call, Router
from scrubjay.api.turns import check_callback_url, for_caller
from scrubjay.domain.batches import Batch
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import ContextRequest
from scrubjay.letta.send import SendBody
from scrubjay.store import messages
from scrubjay.store.batches import BATCHES
from scrubjay.store.paging import Page, page_of
from scrubjay.transfer.agent_file.rows import write_row

router = Router("/v1/messages/batches")


class BatchCreate(Value, frozen=True):
    requests: Annotated[list[SendBody], Meta(min_length=1, max_length=1000)]
    callback_url: str | None = None


class BatchCountsJson(TypedDict):
    requests: int
    unfinished: int


class BatchJson(TypedDict):
    id: str
    created_at: datetime
    updated_at: datetime | None
    completed_at: datetime | None
    status: str
    callback_url: str | None
    run_ids: Sequence[str]
    job_type: Literal["batch"]
    metadata: BatchCountsJson


class BatchMessagesJson(TypedDict):
    """Each message is a row of an agent file, with its `agent_id` and `run_id`."""

    messages: Sequence[Json]


def _batch_json(batch: Batch) -> BatchJson:
    counts: BatchCountsJson = {"requests": len(batch.run_ids), "unfinished": len(batch.waiting)}
    return {
        "id": batch.id,
        "created_at": batch.created_at,
        "updated_at": batch.updated_at,
        "completed_at": batch.completed_at,
        "status": batch.status,
        "callback_url": batch.callback_url,
        "run_ids": batch.run_ids,
        "job_type": "batch",
        "metadata": counts,
    }


@router.post(users=True)
async def create_batch(call: Call, body: BatchCreate) -> BatchJson:
    """Each request is the body of a send, with an `agent_id`. All are accepted, or none."""
    if body.callback_url:
        await check_callback_url(call, body.callback_url)
    header, turns = call.request.headers.get("idempotency-key"), []
    as_sent = (await fields_as_sent(call.request))["requests"]
    for index, send in enumerate(body.requests):
        if not send.agent_id or send.callback_url or send.streaming:
            raise Invalid("Each request needs an agent_id, and can't stream or have a callback_url of its own.")
        if send.override_model:
            call.node.model_names.model_for(send.override_model)
        key = send.otid or (header and f"{header}/{index}")
        audience = resolve_audience(call.caller, call.audience, (f"request {index}", as_sent[index].get("user_id")))
        turn = turn_of(send, ContextRequest(send.agent_id, audience=audience))
        turns.append(for_caller(call, turn._replace(key=key))[:4])
    node, public_only = call.node, not call.caller.admin
    return _batch_json(
        await batches.start_batch(
            node.inbox, node.budgets, call.store, turns, body.callback_url, public_only=public_only
        )
    )


@router.get()
async def list_batches(call: Call, page: Page) -> list[BatchJson]:
    return [_batch_json(batch) for batch in await BATCHES.page(call.store, page)]


@router.get("/{batch_id}")
async def retrieve_batch(call: Call, batch_id: str) -> BatchJson:
    return _batch_json(await BATCHES.get(call.store, batch_id))


@router.get("/{batch_id}/messages")
async def list_batch_messages(
    call: Call, batch_id: str, page: Page = Page(limit=100), agent_id: str | None = None
) -> BatchMessagesJson:
    """Stored rows, as in an agent file, in the order of the requests. A run's own route lists typed messages."""
    found = [
        message
        for run_id in (await BATCHES.get(call.store, batch_id)).run_ids
        for message in await messages.of_run(call.store, run_id)
        if message.origin is None and agent_id in (None, message.agent_id)
    ][:: 1 if page.order == "asc" else -1]
    shown = page_of(found, page)
    return {"messages": [write_row(m, m.id, {}) | {"agent_id": m.agent_id, "run_id": m.run_id} for m in shown]}


@router.patch("/{batch_id}/cancel")
async def cancel_batch(call: Call, batch_id: str) -> None:
    await batches.cancel_batch(call.node.engine, call.store, batch_id)
