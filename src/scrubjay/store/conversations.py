"""Queries on conversations."""

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.domain.text import to_json
from scrubjay.store.sql import Sql, Tx
from scrubjay.store.table import Table

CONVERSATIONS = Table(
    "conversations",
    Conversation,
    "Conversation",
    {
        "agent_id": lambda c: c.agent_id,
        "session_key": lambda c: c.session_key,
        "listed": lambda c: int(not c.is_default and not c.hidden),
        "active_at": lambda c: micros(c.last_message_at or c.created_at),
        "approval_expires_at": lambda c: micros(c.pending.expires_at) if c.pending and c.pending.expires_at else None,
    },
)


async def of_session(sql: Sql, agent_id: str, session_key: str) -> Conversation | None:
    return await CONVERSATIONS.first(sql, "agent_id = ? AND session_key = ?", agent_id, session_key)


async def ids_of_agent(sql: Sql, agent_id: str) -> list[str]:
    return [row[0] for row in await sql.rows("SELECT id FROM conversations WHERE agent_id = ?", agent_id)]


def system_message_id(conversation_id: str) -> str:
    return "message-" + conversation_id.removeprefix("conv-")


async def insert(tx: Tx, conversation: Conversation, system: Message) -> None:
    """The system message is listed but never in the model's context.

    Its `seq` is negative, so that it comes first even in a fork, whose other messages are older.
    """
    seq = -await CONVERSATIONS.insert(tx, conversation)
    await tx.rows(
        "INSERT INTO messages (seq, id, project, created_at, data, agent_id, conversation_id, role, origin)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, 'system', 'prompt')",
        *(seq, system.id, tx.project, micros(system.created_at), to_json(system), system.agent_id, conversation.id),
    )
    await tx.rows("INSERT INTO log (conversation_id, message_seq, left_in) VALUES (?, ?, 0)", conversation.id, seq)


async def share_context(tx: Tx, source_id: str, fork_id: str) -> None:
    await tx.rows(
        "INSERT INTO log (conversation_id, message_seq)"
        " SELECT ?, message_seq FROM log WHERE conversation_id = ? AND left_in IS NULL",
        fork_id,
        source_id,
    )


async def delete_own_messages(tx: Tx, conversation_id: str) -> None:
    """Deletes the messages that no other conversation's log holds."""
    await tx.rows(
        "DELETE FROM messages WHERE seq IN (SELECT l.message_seq FROM log l WHERE l.conversation_id = ?1 AND NOT EXISTS"
        " (SELECT 1 FROM log o WHERE o.message_seq = l.message_seq AND o.conversation_id <> ?1))",
        conversation_id,
    )
