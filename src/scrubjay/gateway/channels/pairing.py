"""Pairing: a stranger gets a code, with which the owner lets them in. The owner can take that back."""

import secrets
from datetime import datetime, timedelta

from msgspec.structs import replace

from scrubjay.domain.deliveries import Pairing
from scrubjay.domain.errors import Conflict, NotFound
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Delivery, Sender
from scrubjay.domain.scopes import OWNER, user_audience
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels.access import BLOCKED, is_blocked
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.channels.owner import owner_ids
from scrubjay.gateway.channels.routing import user_id
from scrubjay.gateway.schedule_log import delivery_settled
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import channels, outbox, pairings, schedules
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.pairings import PAIRINGS
from scrubjay.store.runs import open_runs
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Tx

CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_LIFETIME = timedelta(hours=1)
MAX_PENDING = 3


async def ask_to_pair(tx: Tx, chat: Delivery, message: Inbound, audience: str, now: datetime) -> None:
    """Gives a stranger a code, unless they have one or too many others wait."""
    account = chat.channel or ""
    await pairings.drop_expired_pairings(tx, now)
    waiting = await pairings.count_pending_pairings(tx, account)
    if waiting >= MAX_PENDING or await pairings.pairing_of(tx, account, message.sender_id):
        return
    code = "".join(secrets.choice(CODE_LETTERS) for _ in range(8))
    pairing = Pairing(
        id=new_id("pairing"),
        created_at=now,
        channel=account,
        sender_id=message.sender_id,
        sender_name=message.sender_name,
        chat_id=message.chat_id,
        code=code,
        expires_at=now + CODE_LIFETIME,
    )
    await PAIRINGS.insert(tx, pairing)
    text = f"I don't know you yet. Your pairing code is {code}, good for an hour. My owner can let you in with:"
    await send_notice(tx, chat, f"{text}\nscrubjay pairing approve {code}", now, audience)


async def approve(
    tx: Tx, settings: GatewaySettings, engine: Engine, code: str, now: datetime, *, owner: bool | None, another: bool
) -> Pairing:
    """The code that a person paired with also gives or takes ownership. `another` allows the owner a second account."""
    found = await pairings.lock_pairings(tx, code.strip().upper(), now)
    if not found:
        raise NotFound(
            "No pairing request has that code. A code lasts an hour; the sender gets a new one by writing again."
        )
    if owner is None and not found[0].expires_at:
        raise NotFound("That sender is paired already. Add --owner or --no-owner (`owner` over HTTP) to change that.")
    pairing = replace(found[0], expires_at=None, updated_at=now, owner=bool(owner))
    if owner and not another:
        owners = [f"{n}:{id}" for n, channel in settings.channels.items() for id in await owner_ids(tx, n, channel)]
        if owners and f"{pairing.channel}:{pairing.sender_id}" not in owners:
            raise Conflict(
                f"The owner is {', '.join(owners)}. A second one would get all of the owner's memory. "
                "If this account is yours too, add --another-account (`another_account` over HTTP)."
            )
    await PAIRINGS.update(tx, pairing)
    if found[0].owner and not owner:
        await _withdraw(tx, settings, engine, found[0], now)
    if found[0].expires_at:
        chat, audience = Delivery("announce", pairing.chat_id, pairing.channel), OWNER
        if pairing.channel in settings.channels and not owner:
            audience = user_audience(user_id(settings, pairing.channel, pairing.sender_id))
        await send_notice(tx, chat, "You are paired. Write to me again.", now, audience)
    return pairing


async def revoke(tx: Tx, settings: GatewaySettings, engine: Engine, id: str, now: datetime) -> None:
    pairing = await PAIRINGS.lock(tx, id)
    await PAIRINGS.delete(tx, id)
    await _withdraw(tx, settings, engine, pairing, now)


async def _withdraw(tx: Tx, settings: GatewaySettings, engine: Engine, pairing: Pairing, now: datetime) -> None:
    """Ends the turns, reminders and undelivered replies that rest on access which the person no longer has."""
    await channels.drop_routes(tx, pairing.channel, pairing.chat_id)

    async def lost_access(sender: Sender) -> bool:
        theirs = (sender.channel, sender.id) == (pairing.channel, pairing.sender_id)
        return theirs and (pairing.channel not in settings.channels or await is_blocked(tx, settings, sender))

    if await lost_access(Sender(pairing.channel, pairing.sender_id, pairing.chat_id, True, owner=pairing.owner)):
        for run_id in await channels.questions_in(tx, Delivery("announce", pairing.chat_id, pairing.channel)):
            await channels.drop_question(tx, run_id)  # so that it can be put to whoever is the owner now
        for item in await outbox.lock_unsettled(tx, f"{pairing.channel}:{pairing.chat_id}"):
            # The new epoch stops a sender that has claimed it.
            item = replace(item, status="not-delivered", error=BLOCKED, epoch=item.epoch + 1, updated_at=now)
            await OUTBOX.update(tx, replace(item, due_at=None, claimed=False, pieces=None))
            await delivery_settled(tx, item, now)
    turns = await open_runs(tx)
    await engine.cancel_runs(tx, *[r.id for r in turns if r.request.sender and await lost_access(r.request.sender)])
    for reminder in await schedules.reminders(tx):
        if reminder.sender and await lost_access(reminder.sender):
            await SCHEDULES.delete(tx, reminder.id)
