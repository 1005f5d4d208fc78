"""Who a channel's owner is, and in which chat they can be reached."""

from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.domain.runs import Delivery
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.settings import Channel, GatewaySettings
from scrubjay.store import channels, pairings
from scrubjay.store.sql import Sql, Tx

NO_OWNER = (
    'There is no owner\'s chat to send to. Set owner = ["SENDER_ID"] under [channels.NAME] and write to the bot, '
    "or run: scrubjay pairing approve CODE --owner"
)


async def is_owner(sql: Sql, name: str, channel: Channel, sender_id: str) -> bool:
    if sender_id in map(str, channel.owner):
        return True
    pairing = await pairings.pairing_of(sql, name, sender_id) if channel.dm_policy == "pairing" else None
    return pairing is not None and pairing.owner


async def owner_ids(sql: Sql, name: str, channel: Channel) -> list[str]:
    paired = await pairings.owner_pairings(sql) if channel.dm_policy == "pairing" else []
    return sorted({*map(str, channel.owner), *(pairing.sender_id for pairing in paired if pairing.channel == name)})


async def owner_chats(sql: Sql, settings: GatewaySettings, agent_id: str) -> list[Delivery]:
    """The owner's direct chats, starting with the one in which they last wrote to the agent."""
    if sql.project != DEFAULT_PROJECT:
        return []
    known = [
        *await channels.routes(sql, agent_id),
        *((pairing.channel, pairing.chat_id, pairing.sender_id) for pairing in await pairings.owner_pairings(sql)),
    ]
    for name, each in settings.channels.items():
        known += [(name, str(id), str(id)) for id in each.owner if each.platform.sends_to_sender_id]
    here, elsewhere = [], []  # a node can't check a channel that its config lacks
    for name, chat_id, sender_id in dict.fromkeys(map(tuple, known)):
        if (channel := settings.channels.get(name)) is None:
            elsewhere.append(Delivery("announce", chat_id, name))
        elif channel.dm_policy != "disabled" and await is_owner(sql, name, channel, sender_id):
            here.append(Delivery("announce", chat_id, name))
    return here + elsewhere


async def default_delivery(sql: Sql, settings: GatewaySettings, agent_id: str) -> Delivery | None:
    """For the owner's turns that name no destination. A missing owner shows in the log, but fails no job."""
    if chats := await owner_chats(sql, settings, agent_id):
        return chats[0]
    return Delivery("announce", best_effort=True) if settings.channels and sql.project == DEFAULT_PROJECT else None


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


def why_not_to_owner(item: OutboxItem) -> str | None:
    """An item that names no chat goes to the owner's, unless this gives a reason."""
    if item.delivery.to is not None:
        return None
    if item.audience != OWNER:
        return "A user's reply is not sent to the owner. Name a chat in `to`."
    return "Only an admin's reminder is sent to the owner's chat." if item.public_only and item.for_terminal else None
