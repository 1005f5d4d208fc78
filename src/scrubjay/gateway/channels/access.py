"""Who may talk to a channel's bot: allowlists, and pairing for strangers."""

import secrets
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from scrubjay.domain.deliveries import Button, OutboxItem, Pairing
from scrubjay.domain.errors import Conflict, NotFound
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.runs import Delivery, Sender
from scrubjay.domain.scopes import OWNER, user_audience
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.channels.owner import is_owner, owner_chats, owner_ids
from scrubjay.gateway.channels.routing import listed, user_id
from scrubjay.gateway.schedule_log import delivery_settled
from scrubjay.gateway.settings import Channel, GatewaySettings
from scrubjay.store import channels, chat_moves, outbox, schedules
from scrubjay.store.channels import PAIRINGS
from scrubjay.store.open_runs import open_runs
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Sql, Tx

CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_LIFETIME = timedelta(hours=1)
MAX_PENDING = 3
BLOCKED = "The person that it was for may no longer write to the agent."

# known: the owner, listed by id, or paired. anyone: let in because everybody is. stranger: may ask to be paired.
AccessLevel = Literal["known", "anyone", "stranger", "refused"]


async def access_level(sql: Sql, channel: Channel, sender: Sender) -> AccessLevel:
    if not sender.direct:
        return await _level_in_group(sql, channel, sender)
    if channel.dm_policy == "disabled":
        return "refused"
    if await _is_known(sql, channel, sender):
        return "known"
    if "*" in channel.allow_from:
        return "anyone"
    return "stranger" if channel.dm_policy == "pairing" else "refused"


async def is_blocked(sql: Sql, settings: GatewaySettings, sender: Sender | None) -> bool:
    """False on a node whose config lacks the channel, as that node can't tell."""
    if sender is None or sender.channel not in settings.channels:
        return False
    channel = settings.channels[sender.channel]
    if sender.owner and not await is_owner(sql, sender.channel, channel, sender.id):
        return True
    return await access_level(sql, channel, sender) in ("stranger", "refused")


async def find_chat(
    settings: GatewaySettings, tx: Tx, agent_id: str, wanted: Delivery, now: datetime
) -> Delivery | None:
    """Fills in the channel and chat that `wanted` leaves out, with the owner's. None if there is no such chat."""
    names = list(settings.channels) if tx.project == DEFAULT_PROJECT else []
    if wanted.to is None:
        chats = await owner_chats(tx, settings, agent_id)
        if (last := next((chat for chat in chats if wanted.channel in (None, chat.channel)), None)) is None:
            return None
        wanted = replace(wanted, channel=last.channel, to=last.to)
    if not names or wanted.channel not in (None, *names):
        # Those that other nodes hold. Without a config file, any channel that was ever held.
        names = list(await channels.states(tx, now)) if settings.from_file else await channels.ever_held(tx)
    channel = wanted.channel or (names[0] if len(names) == 1 else None)
    return replace(wanted, channel=channel) if channel in names else None


async def _is_known(sql: Sql, channel: Channel, sender: Sender) -> bool:
    if sender.owner or listed(sender.id, channel.allow_from) or sender.id in map(str, channel.owner):
        return True
    pairing = await channels.pairing_of(sql, sender.channel, sender.id) if channel.dm_policy == "pairing" else None
    return pairing is not None and pairing.expires_at is None


async def _level_in_group(sql: Sql, channel: Channel, sender: Sender) -> AccessLevel:
    if channel.group_policy != "allowlist":
        return "anyone" if channel.group_policy == "open" else "refused"
    chat_ids = await chat_moves.all_ids(sql, sender.channel, sender.chat_id)
    named = any(listed(id, channel.groups) for id in chat_ids)
    if not (named or any(id and listed(id, channel.groups) for id in ("*", sender.guild_id))):
        return "refused"
    senders = channel.group_allow_from
    if senders is None:
        # An anonymous admin writes as the group. Anybody can be one somewhere, so the config has to name it.
        is_admin = named and sender.id in (f"chat{id}" for id in chat_ids)
        allowed = is_admin or "*" in channel.allow_from or await _is_known(sql, channel, sender)
    else:
        allowed = "*" in senders or listed(sender.id, senders)
    return "anyone" if allowed else "refused"


async def send_notice(
    tx: Tx, chat: Delivery, text: str, now: datetime, audience: str = OWNER, buttons: tuple[Button, ...] = ()
) -> None:
    """Sends a notice of the gateway's own."""
    item = OutboxItem(id=new_id("delivery"), created_at=now, due_at=now, kind="chat", delivery=chat, text=text)
    await outbox.post(tx, replace(item, audience=audience, buttons=buttons))


async def ask_to_pair(tx: Tx, chat: Delivery, message: Inbound, audience: str, now: datetime) -> None:
    """Gives a stranger a code, unless they have one or too many others wait."""
    account = chat.channel or ""
    await channels.drop_expired_pairings(tx, now)
    waiting = await channels.count_pending_pairings(tx, account)
    if waiting >= MAX_PENDING or await channels.pairing_of(tx, account, message.sender_id):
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
    found = await channels.lock_pairings(tx, code.strip().upper(), now)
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
