"""Queries on the messages that conversations are titled from."""

from collections.abc import Sequence

from scrubjay.domain.messages import Message
from scrubjay.domain.redaction import FORGOTTEN
from scrubjay.store.conversations import LOGGED
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import read
from scrubjay.store.sql import Sql, containing, marks


async def first_typed(sql: Sql, conversation_ids: Sequence[str], *, own: bool) -> dict[str, Message]:
    """By conversation, the user's first message that is not forgotten. `own` skips those that a fork shares."""
    if not conversation_ids:
        return {}
    first = (
        f"SELECT m.data FROM {LOGGED} AND l.conversation_id = c.id"
        f" AND m.role = 'user' AND m.origin IS NULL{' AND m.conversation_id = c.id' * own}"
        " AND m.data NOT LIKE ? ESCAPE '\\' ORDER BY l.message_seq LIMIT 1"
    )
    query = f"SELECT c.id, ({first}) FROM conversations c WHERE c.id IN ({marks(conversation_ids)})"
    rows = await read(sql, query, containing(f'"{FORGOTTEN}"'), *conversation_ids, slow=len(conversation_ids) > 1)
    return {id: MESSAGES.load(sql, (data,)) for id, data in rows if data}
