"""Which agent answers a message, and in which session."""

from collections.abc import Iterable

from msgspec.structs import replace

from scrubjay.domain.runs import Sender
from scrubjay.domain.scopes import OWNER, group_audience, user_audience
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.platforms import PLATFORMS
from scrubjay.gateway.settings import GatewaySettings, Id, Match
from scrubjay.store import scopes
from scrubjay.store.sql import Sql


def listed(id: str, ids: Iterable[Id]) -> bool:
    return id.lower() in (str(each).lower() for each in ids)


def _rank(match: Match, account: str, kind: str | None, message: Inbound) -> int | None:
    """How well it fits, 0 being best, or None if any of its fields doesn't."""
    if (
        match.channel != kind
        or (match.account or kind) not in (account, "*")
        or (match.guild_id is not None and str(match.guild_id) != message.guild_id)
        or (match.roles and not any(listed(role, match.roles) for role in message.roles))
        or (match.team_id is not None and not listed(message.team_id or "", [match.team_id]))
    ):
        return None
    if match.peer is not None:
        if message.thread is None:
            return 0 if listed(message.peer, [match.peer]) else None
        alone = [message.thread] if PLATFORMS[match.channel].unique_thread_ids else []
        if listed(str(match.peer), [f"{message.peer}:{message.thread}", *alone]):
            return 0
        return 1 if listed(message.peer, [match.peer]) else None
    tiers = (match.roles, match.guild_id is not None, match.team_id is not None, match.account != "*", True)
    return next(rank for rank, given in enumerate(tiers, start=2) if given)


def agent_for(settings: GatewaySettings, account: str, message: Inbound, chat_ids: Iterable[str] = ()) -> str | None:
    """The agent of the most specific binding (the first of equals), else the channel's. None is the default.

    A binding may name the chat by any of the `chat_ids` that it has had.
    """
    channel = settings.channels[account]
    forms = [replace(message, chat_id=id) for id in chat_ids] or [message]
    ranked = [
        (_rank(each.match, account, channel.kind, form), each.agent) for each in settings.bindings for form in forms
    ]
    fitting = [(rank, agent) for rank, agent in ranked if rank is not None]
    return min(fitting, key=lambda fit: fit[0])[1] if fitting else channel.agent


def _linked_name(settings: GatewaySettings, known_as: str) -> str | None:
    return next((name.lower() for name, ids in settings.sessions.identity_links.items() if known_as in ids), None)


def user_id(settings: GatewaySettings, account: str, sender_id: str) -> str:
    known_as = f"{settings.channels[account].kind}:{sender_id}"
    return _linked_name(settings, known_as) or known_as


async def ids_left_behind(sql: Sql, settings: GatewaySettings, kind: str | None) -> list[str]:
    """The platform's ids that were users before they were linked to a name. What was stored then stays theirs."""
    linked = [id for ids in settings.sessions.identity_links.values() for id in ids if id.startswith(f"{kind}:")]
    return [id for id in linked if await scopes.find_user(sql, id)]


def audience(key: str | None, sender: Sender) -> str:
    """Of the session `key`. Two people may have the same key, but never the same audience."""
    if key is None:
        return OWNER
    if not sender.direct:
        return group_audience(key) or f"group:{key}"
    return OWNER if sender.owner else user_audience(sender.user_id)


def session_key(settings: GatewaySettings, account: str, message: Inbound) -> str | None:
    """None is the agent's main session."""
    kind, sessions = settings.channels[account].kind, settings.sessions
    if message.kind != "direct":
        thread = f":{settings.channels[account].platform.thread_name}:{message.thread}" if message.thread else ""
        return f"{kind}:{message.kind}:{message.chat_id}{thread}".lower()
    if sessions.dm_scope == "main":
        return None
    person = _linked_name(settings, f"{kind}:{message.sender_id}") or message.sender_id
    prefix = {"per-peer": "", "per-channel-peer": f"{kind}:", "per-account-channel-peer": f"{kind}:{account}:"}
    return f"{prefix[sessions.dm_scope]}direct:{person}".lower()
