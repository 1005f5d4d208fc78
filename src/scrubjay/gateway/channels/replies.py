"""Queues a run's reply for its chat, with its files, and an approval request for the owner's chat."""

import logging
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.attachments import sent_files
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Delivery, Run
from scrubjay.gateway.channels import access, approvals, draft_writer
from scrubjay.gateway.channels.owner import NO_OWNER, find_chat, why_not_to_owner
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import outbox
from scrubjay.store.sql import Tx

log = logging.getLogger(__name__)


async def announce(
    settings: GatewaySettings, tx: Tx, run: Run, item: OutboxItem, messages: Sequence[Message], now: datetime
) -> OutboxItem | None:
    """Returns the item that decides whether the run counts as delivered, or None if there is nothing to send."""
    if run.status != "cancelled":
        item = replace(item, files=tuple(sent_files(messages)))
    item = replace(item, announcement=bool(item.text or item.files) and run.request.entry != "channel")
    draft = await draft_writer.take_draft(tx, run, now)
    if draft and item.text:
        item = replace(item, draft=draft.message_id, due_at=draft.free_at)
    posted = await _post_reply(settings, tx, run, item, messages, now)
    if draft and not (posted and posted.draft and posted.status == "pending"):
        await outbox.post(tx, draft_writer.removal(run, item.delivery, draft.message_id, now))
    return posted


async def _post_reply(
    settings: GatewaySettings, tx: Tx, run: Run, item: OutboxItem, messages: Sequence[Message], now: datetime
) -> OutboxItem | None:
    asks, wanted = run.stop_reason == "requires_approval", item.delivery
    if not (item.text or item.files or asks):
        return None
    if await access.is_blocked(tx, settings, run.request.sender):
        return await _post(tx, item, None, access.BLOCKED)
    if reason := why_not_to_owner(item):
        return await _post(tx, item, None, reason)
    chat = await find_chat(settings, tx, run.agent_id, wanted, now)
    no_chat = NO_OWNER if wanted.to is None else "There is no chat to announce in. Give a channel and `to`."
    if not asks:
        return await _post(tx, item, chat, no_chat)
    approver, note = await approvals.approver_chat(tx, settings, run, chat), approvals.question(run, messages)
    if approver and approver == chat:
        item = replace(item, buttons=approvals.buttons(run))
    else:
        asking = replace(item, id=new_id("delivery"), delivery=replace(wanted, best_effort=True), due_at=now)
        asking = replace(asking, text=note, buttons=approvals.buttons(run), files=(), draft=None, announcement=False)
        if run.request.sender is None:  # nobody in a job's chat waits for a reply
            if (item.text or item.files) and chat:
                await _post(tx, replace(item, firing_id=None), chat, no_chat)
            return await _post(tx, asking, approver, NO_OWNER)
        await _post(tx, replace(asking, firing_id=None), approver, NO_OWNER)
        note = approvals.ASKED_OWNER if approver else approvals.NOBODY_TO_ASK
    return await _post(tx, replace(item, text="\n\n".join(filter(None, [item.text, note]))), chat, no_chat)


async def _post(tx: Tx, item: OutboxItem, chat: Delivery | None, otherwise: str) -> OutboxItem:
    """Without a chat, it is recorded as not delivered, for the reason `otherwise`."""
    if chat:
        item = replace(item, delivery=chat)
    else:
        item = replace(item, status="not-delivered", due_at=None, error=otherwise)
        log.warning("Delivery %s of run %s failed: %s", item.id, item.run_id, otherwise)
    await outbox.post(tx, item)
    return item
