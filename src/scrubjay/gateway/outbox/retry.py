"""Puts a delivery that failed back in the outbox."""

from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.errors import Conflict
from scrubjay.domain.runs import Delivery
from scrubjay.gateway.channels import access
from scrubjay.gateway.channels.owner import NO_OWNER, find_chat, why_not_to_owner
from scrubjay.gateway.schedule_log import delivery_reopened
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import outbox
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx


async def retry(tx: Tx, settings: GatewaySettings, item: OutboxItem, now: datetime) -> OutboxItem:
    """The caller has locked the item. It goes on after the parts that have arrived."""
    if not item.failed:
        raise Conflict(f"This delivery is {item.status}. Only one that failed can be sent again.")
    if item.buttons:
        raise Conflict("An approval request is not sent again. If it still waits, it is listed under approvals.")
    delivery = await _chat(tx, settings, item, now) if item.kind == "chat" else item.delivery
    fresh = replace(item, delivery=delivery, status="pending", due_at=now, error=None, attempts=0, failing_since=None)
    await OUTBOX.update(tx, fresh := replace(fresh, updated_at=None))
    await delivery_reopened(tx, item)
    tx.notify(outbox.TOPIC)
    return fresh


async def _chat(tx: Tx, settings: GatewaySettings, item: OutboxItem, now: datetime) -> Delivery:
    """It may never have had one, so the rules for a new reply apply again."""
    run = await RUNS.find(tx, item.run_id) if item.run_id else None
    if await access.is_blocked(tx, settings, run.request.sender) if run else item.error == access.BLOCKED:
        raise Conflict(access.BLOCKED)
    wanted = item.delivery
    if why_not_to_owner(item):
        raise Conflict("This reply names no chat, and may not go to the owner's.")
    if chat := await find_chat(settings, tx, item.agent_id or "", wanted, now):
        return chat
    raise Conflict(NO_OWNER if wanted.to is None else "Its channel is no longer in the config.")
