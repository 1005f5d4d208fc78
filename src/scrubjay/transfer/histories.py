"""Stores histories that were written elsewhere."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation, PendingApproval
from scrubjay.domain.errors import Conflict
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.engine.conversations import create_conversation
from scrubjay.engine.open_calls import open_calls
from scrubjay.store import messages, runs, transfers
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Tx
from scrubjay.transfer.bundle import History


async def store_histories(tx: Tx, histories: Sequence[History]) -> tuple[int, list[str]]:
    """Adds what the conversations lack. Returns the number of new messages, and the ids of those left unchanged.

    A conversation is left if it has had turns here: the two histories have parted.
    """
    taken, parted = [], []
    for history in histories:
        wanted = history.conversation
        if await CONVERSATIONS.find(tx, wanted.id) is None:
            await AGENTS.get(tx, wanted.agent_id)
            await create_conversation(tx, wanted)
        if (await CONVERSATIONS.lock(tx, wanted.id)).agent_id != wanted.agent_id:
            raise Conflict(f"{wanted.id} is a conversation of another agent.")
        if await transfers.has_own_turns(tx, wanted.id):
            parted.append(wanted.id)
        else:
            taken.append(history)
    woven = _woven(taken)
    ids = [message.id for message in woven]
    known = {*await transfers.stored_seqs(tx, ids), *await transfers.deleted(tx, ids)}
    new = [message for message in woven if message.id not in known]
    await MESSAGES.insert_many(tx, new)
    grown = {message.conversation_id for message in new}
    for history in taken:
        await _log(tx, history, history.conversation.id in grown)
    return len(new), parted


def _woven(histories: Sequence[History]) -> list[Message]:
    """Each message once, by date as far as each history's own order allows. An agent lists them as they are stored."""
    dated: dict[str, tuple[datetime, Message]] = {}
    for history in histories:
        home, latest = history.conversation, None
        for message in history.messages:
            placed = replace(message, agent_id=home.agent_id, conversation_id=home.id)
            date, _ = dated.setdefault(message.id, (max(message.created_at, latest or message.created_at), placed))
            latest = max(date, latest or date)
    return [message for _, message in sorted(dated.values(), key=lambda pair: pair[0])]


async def _log(tx: Tx, history: History, grown: bool) -> None:
    wanted = history.conversation
    conversation = await CONVERSATIONS.lock(tx, wanted.id)
    # Out of the context since the first generation, so that a fork can still start from one of them.
    entries = [(message, None if message.id in history.in_context else 1) for message in history.messages]
    await transfers.log_once(tx, conversation.id, entries)
    context = await messages.in_context(tx, conversation.id)
    if left := [message.id for message in context if message.id not in history.in_context]:
        conversation = await messages.evict(tx, conversation, left)
    pending = await _pending(tx, conversation, [message for message in context if message.id in history.in_context])
    newest = history.messages[-1].created_at if history.messages and wanted.is_default else wanted.last_message_at
    await CONVERSATIONS.update(
        tx,
        replace(
            conversation,
            pending=pending,
            generation=conversation.generation + grown,
            last_message_at=max(filter(None, [conversation.last_message_at, newest]), default=None),
        ),
    )


async def _pending(tx: Tx, conversation: Conversation, context: list[Message]) -> PendingApproval | None:
    """A request that the history ends on can be answered, or cancelled through the run that is made for it."""
    asked, answers = open_calls(context) or (None, None)
    if asked is None or answers or not asked.awaiting:
        return None
    key = transfers.IMPORTED + asked.id
    if (run := await runs.with_key(tx, conversation.id, key)) is None:
        run = Run(
            id=new_id("run"),
            created_at=asked.created_at,
            completed_at=asked.created_at,
            agent_id=conversation.agent_id,
            conversation_id=conversation.id,
            request=ContextRequest(conversation.agent_id, tx.project, conversation.id),
            key=key,
            status="completed",
            stop_reason="requires_approval",
        )
        await runs.RUNS.insert(tx, run)
    return PendingApproval(asked.id, run.id)
