"""Who may talk to a channel's bot, by its allowlists and pairings."""

from typing import Literal

from scrubjay.domain.runs import Sender
from scrubjay.gateway.channels.owner import is_owner
from scrubjay.gateway.channels.routing import listed
from scrubjay.gateway.settings import Channel, GatewaySettings
from scrubjay.store import chat_moves, pairings
from scrubjay.store.sql import Sql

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


async def _is_known(sql: Sql, channel: Channel, sender: Sender) -> bool:
    if sender.owner or listed(sender.id, channel.allow_from) or sender.id in map(str, channel.owner):
        return True
    pairing = await pairings.pairing_of(sql, sender.channel, sender.id) if channel.dm_policy == "pairing" else None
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
