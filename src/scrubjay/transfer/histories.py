"""Stores imported conversations and their messages."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.attachments import detach
from scrubjay.domain.conversations import Conversation, PendingApproval
from scrubjay.domain.errors import Conflict
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.domain.scopes import Scope
from scrubjay.engine.conversations import create_conversation
from scrubjay.engine.open_calls import open_calls
from scrubjay.store import attachments, messages, runs, transfers
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Tx
from scrubjay.transfer.bundle import History


async def store_histories(tx: Tx, histories: Sequence[History]) -> list[str]:
    """Adds the missing messages. Returns the ids of the conversations that were skipped.

    A conversation is skipped if it has had turns here, because the two histories have then diverged.
    """
    missing, stored = await missing_and_stored(tx, histories)
    for conversation in {history.conversation.id: history.conversation for history in missing}.values():
        await create_conversation(tx, conversation)
    scope_of = {history.conversation.id: history.conversation.scope for history in (*missing, *stored)}
    accepted = [history for history in histories if history.conversation.id in scope_of]
    grown = {message.conversation_id for message in await insert_missing(tx, merge(accepted), scope_of)}
    for history in accepted:
        await transfers.log_once(tx, list(log_entries(history)))
        await settle(tx, history, history.conversation.id in grown)
    return [history.conversation.id for history in histories if history.conversation.id not in scope_of]


async def missing_and_stored(tx: Tx, histories: Sequence[History]) -> tuple[list[History], list[History]]:
    """Those whose conversations are not stored, and those that can be added to."""
    missing, stored = [], []
    for history in histories:
        wanted = history.conversation
        if (found := await CONVERSATIONS.lock_if_exists(tx, wanted.id)) is None:
            await AGENTS.get(tx, wanted.agent_id)
            missing.append(history)
        elif found.agent_id != wanted.agent_id:
            raise Conflict(f"{wanted.id} is a conversation of another agent.")
        elif not await transfers.has_own_turns(tx, wanted.id):
            stored.append(history)
    return missing, stored


async def insert_missing(tx: Tx, merged: Sequence[Message], scope_of: Mapping[str, Scope]) -> list[Message]:
    """Returns those that were neither stored nor deleted before. `scope_of` is by conversation."""
    ids = [message.id for message in merged]
    known = {*await transfers.stored_seqs(tx, ids), *await transfers.deleted(tx, ids)}
    new, files = detach([message for message in merged if message.id not in known])
    await MESSAGES.insert_many(tx, new)
    for message in new if files else ():
        await attachments.keep(tx, scope_of[message.conversation_id], [message], files)
    return list(new)


def merge(histories: Sequence[History]) -> list[Message]:
    """Merges the histories by date, keeping the order within each. An agent lists messages in stored order."""
    dated: dict[str, tuple[datetime, Message]] = {}
    for history in histories:
        conversation, latest = history.conversation, None
        for message in history.messages:
            placed = messages.placed(replace(message, agent_id=conversation.agent_id), conversation)
            date, _ = dated.setdefault(message.id, (max(message.created_at, latest or message.created_at), placed))
            latest = max(date, latest or date)
    return [message for _, message in sorted(dated.values(), key=lambda pair: pair[0])]


def log_entries(history: History) -> Iterator[transfers.LogEntry]:
    """A message outside the window is logged as evicted in generation 1, so that a fork can still start from it."""
    for message in history.messages:
        yield history.conversation.id, message.id, None if message.id in history.window_ids else 1


def settled(conversation: Conversation, history: History, *, grown: bool) -> Conversation:
    wanted = history.conversation
    newest = history.messages[-1].created_at if history.messages and wanted.is_default else wanted.last_message_at
    newest = max(filter(None, [conversation.last_message_at, newest]), default=None)
    return replace(
        conversation,
        generation=conversation.generation + grown,
        last_message_at=newest,
        has_long_documents=conversation.has_long_documents or wanted.has_long_documents,
    )


async def settle(tx: Tx, history: History, grown: bool) -> None:
    """Brings a stored conversation up to date with a history that has been logged."""
    conversation = await CONVERSATIONS.lock(tx, history.conversation.id)
    window = await messages.in_window(tx, conversation.id)
    if evicted := [message.id for message in window if message.id not in history.window_ids]:
        conversation = await messages.evict(tx, conversation, evicted)
    pending = await _pending(tx, conversation, [message for message in window if message.id in history.window_ids])
    await CONVERSATIONS.update(tx, settled(replace(conversation, pending=pending), history, grown=grown))


def may_await_approval(history: History) -> bool:
    return any(message.awaiting for message in history.messages if message.id in history.window_ids)


async def _pending(tx: Tx, conversation: Conversation, window: list[Message]) -> PendingApproval | None:
    """If the history ends on an approval request, adds a run for it, so that it can be answered or cancelled."""
    request, answers = open_calls(window) or (None, None)
    if request is None or answers or not request.awaiting:
        return None
    key = transfers.IMPORTED + request.id
    if (run := await runs.with_key(tx, conversation.id, key)) is None:
        run = Run(
            id=new_id("run"),
            created_at=request.created_at,
            completed_at=request.created_at,
            agent_id=conversation.agent_id,
            conversation_id=conversation.id,
            request=ContextRequest(conversation.agent_id, tx.project, conversation.id),
            key=key,
            status="completed",
            stop_reason="requires_approval",
        )
        await runs.RUNS.insert(tx, run)
    return PendingApproval(request.id, run.id)
