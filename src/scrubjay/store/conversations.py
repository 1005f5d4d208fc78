"""Queries on conversations."""

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.records import micros
from scrubjay.store.sql import Sql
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
