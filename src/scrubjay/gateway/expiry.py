"""Deletes the conversations and runs that were only kept for a while. What a person wrote stays."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from scrubjay.domain.errors import NotFound
from scrubjay.engine.conversations import delete_conversation
from scrubjay.gateway.schedule_log import request_dropped
from scrubjay.gateway.settings import RECORDS_KEPT
from scrubjay.memory.facts.sources import PERSONAL_ENTRIES
from scrubjay.store import expiry, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Store, Tx

_BATCH = 100


async def delete_expired(store: Store, now: datetime) -> None:
    """Each in a commit of its own, so that turns never wait for long."""
    while expired := await expiry.expired_conversations(store, now, _BATCH):
        for project, id in expired:
            with suppress(NotFound):  # another node was quicker
                await store.within(project).write(partial(_delete_conversation, id, now))
    while expired := await expiry.expired_runs(store, now, _BATCH):
        for project, conversation_id, id in expired:
            with suppress(NotFound):
                await store.within(project).write(partial(_delete_run, conversation_id, id, now))
    await store.write(partial(expiry.drop_tombstones, now=now))


async def _delete_conversation(id: str, now: datetime, tx: Tx) -> None:
    conversation = await CONVERSATIONS.lock(tx, id)
    if any(run.request.entry in PERSONAL_ENTRIES and not run.answers for run in await expiry.runs_in(tx, id)):
        await expiry.keep_conversation(tx, id)
    elif not await runs.queue_of(tx, id):  # a turn may have come since it was listed
        if conversation.pending:
            await request_dropped(tx, conversation.pending.run_id, now)
        await delete_conversation(tx, id)
        await expiry.mark_tombstone(tx, id, now + RECORDS_KEPT)


async def _delete_run(conversation_id: str, id: str, now: datetime, tx: Tx) -> None:
    await CONVERSATIONS.lock(tx, conversation_id)
    if await runs.is_unfinished(tx, id) or not await expiry.drop_run(tx, id):
        await expiry.mark_run(tx, id, now + RECORDS_KEPT)
