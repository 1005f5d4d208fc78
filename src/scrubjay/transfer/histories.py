"""Stores a history that was written elsewhere."""

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation, PendingApproval
from scrubjay.domain.errors import Conflict
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.engine.approvals import open_calls
from scrubjay.engine.conversations import create_conversation
from scrubjay.store import messages, runs, transfers
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Tx
from scrubjay.transfer.bundle import History


async def store_history(tx: Tx, history: History) -> int | None:
    """Adds what the conversation lacks, and returns the number of new messages.

    None, with nothing changed, if the conversation has had turns here: the two histories have parted.
    """
    wanted = history.conversation
    if await CONVERSATIONS.find(tx, wanted.id) is None:
        await AGENTS.get(tx, wanted.agent_id)
        await create_conversation(tx, wanted)
    conversation = await CONVERSATIONS.lock(tx, wanted.id)
    if conversation.agent_id != wanted.agent_id:
        raise Conflict(f"{wanted.id} is a conversation of another agent.")
    if await transfers.has_own_turns(tx, conversation.id):
        return None
    placed = [replace(m, agent_id=wanted.agent_id, conversation_id=wanted.id) for m in history.messages]
    # Out of the context since the first generation, so that a fork can still start from one of them.
    entries = [(message, None if message.id in history.in_context else 1) for message in placed]
    added = await transfers.log_once(tx, conversation.id, entries)
    context = await messages.in_context(tx, conversation.id)
    if left := [message.id for message in context if message.id not in history.in_context]:
        conversation = await messages.evict(tx, conversation, left)
    pending = await _pending(tx, conversation, [message for message in context if message.id in history.in_context])
    newest = placed[-1].created_at if placed and wanted.is_default else wanted.last_message_at
    await CONVERSATIONS.update(
        tx,
        replace(
            conversation,
            pending=pending,
            generation=conversation.generation + bool(added),
            last_message_at=max(filter(None, [conversation.last_message_at, newest]), default=None),
        ),
    )
    return added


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
