"""Stops a chat's turns, and gives the chat a new conversation."""

from datetime import timedelta

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.scopes import user_of
from scrubjay.engine import history
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels.arrival import Arrival
from scrubjay.gateway.channels.command_list import busy_notice
from scrubjay.gateway.schedule_log import request_dropped
from scrubjay.store import channels, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx


async def _unfinished(tx: Tx, arrival: Arrival, conversation: Conversation) -> tuple[list[str], list[str]]:
    """The ids of the unfinished runs that the sender may end, and of those that they may not."""
    ids = await runs.unfinished_ids(tx, conversation)
    if arrival.sender.owner or user_of(conversation.audience):
        return ids, []
    senders = {id: (await RUNS.get(tx, id)).request.sender for id in ids}
    own = [id for id, by in senders.items() if by and (by.channel, by.id) == (arrival.account, arrival.sender.id)]
    return own, [id for id in ids if id not in own]


async def stop(tx: Tx, engine: Engine, arrival: Arrival, seen: Conversation | None) -> str:
    own, others = await _unfinished(tx, arrival, await CONVERSATIONS.lock(tx, seen.id)) if seen else ([], [])
    if own and await engine.cancel_runs(tx, *own):
        return "Stopped."
    return "Only the person who asked, or my owner, can stop that." if others else "There is nothing to stop."


async def was_idle(tx: Tx, arrival: Arrival, agent_id: str) -> bool:
    if (minutes := arrival.settings.sessions.idle_minutes) is None:
        return False
    before = await channels.touch_session(tx, arrival.audience, agent_id, arrival.session or "main", arrival.now)
    return before is not None and arrival.now - before >= timedelta(minutes=minutes)


async def reset(tx: Tx, engine: Engine, arrival: Arrival, seen: Conversation, *, asked: bool) -> str | None:
    """The old conversation stays listed, but loses its session key. The main session is emptied instead.

    Returns why not, if it can't be done now.
    """
    conversation = await CONVERSATIONS.lock(tx, seen.id)
    if (await _unfinished(tx, arrival, conversation))[1]:
        return "Somebody else's request is still open here. Wait for it to end."
    if conversation.pending and asked:  # the messages that wait behind the request
        await engine.cancel_runs(tx, *[each.run_id for each in await runs.queue_of(tx, conversation.id)])
    if await runs.queue_of(tx, conversation.id):
        return busy_notice(arrival.channel.platform.command_prefix)
    if conversation.is_default:
        await CONVERSATIONS.update(tx, replace(conversation, active_agent_id=None, stack=()))
        await history.reset(tx, conversation.id)
        if conversation.pending:
            await request_dropped(tx, conversation.pending.run_id, arrival.now)
    else:
        await CONVERSATIONS.update(tx, replace(conversation, session_key=None))
        # Or the chat could still approve what it left behind.
        await engine.cancel_all(tx, conversation.id)
    return None
