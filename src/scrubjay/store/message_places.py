"""Queries on where messages are: a fork shares them, and a handoff has an agent speak in another's scope."""

from collections.abc import Sequence
from typing import NamedTuple

from scrubjay.domain.messages import Message
from scrubjay.domain.scopes import Scope
from scrubjay.store.sql import Sql, batches, marks


class Place(NamedTuple):
    conversation_id: str
    agent_id: str  # that the conversation was opened with
    audience: str

    @property
    def is_default(self) -> bool:
        return self.conversation_id == Scope(self.agent_id, self.audience).main_conversation_id


async def places_of(sql: Sql, messages: Sequence[Message], preferred_id: str | None = None) -> dict[str, Place]:
    """By message, a conversation that holds it: the preferred one, the one it was written in, or the oldest fork."""
    places: dict[str, Place] = {}
    for ids in batches([message.id for message in messages], 500):
        query = (
            "SELECT m.id, c.id, c.agent_id, c.audience FROM messages m CROSS JOIN log l CROSS JOIN conversations c"
            f" WHERE m.id IN ({marks(ids)}) AND l.message_seq = m.seq AND c.id = l.conversation_id"
            " ORDER BY c.id = ?, c.id = m.conversation_id, c.listed, c.seq DESC"
        )
        places |= {id: Place(*place) for id, *place in await sql.rows(query, *ids, preferred_id or "")}
    return places


async def has_spoken_in(sql: Sql, agent_id: str, scope_ids: Sequence[str]) -> set[str]:
    """Those of the scopes that hold messages of the agent."""
    found: set[str] = set()
    for ids in batches(scope_ids, 500):
        query = "SELECT DISTINCT scope_id FROM messages WHERE agent_id = ? AND scope_id IN"
        found |= {row[0] for row in await sql.rows(f"{query} ({marks(ids)})", agent_id, *ids)}
    return found
