"""Queries that read or write a whole history, for export and import."""

from collections.abc import Sequence

from scrubjay.domain.messages import Message
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import read
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import BATCH_ROWS, Sql, Tx, batches, marks

IMPORTED = "imported:"  # starts the key of a run that stands for one on another server


async def whole_log(sql: Sql, conversation_id: str) -> list[tuple[Message, bool]]:
    """Each message after the system message, and whether it is in the window."""
    query = (
        "SELECT m.data, l.left_in, l.message_seq FROM log l CROSS JOIN messages m WHERE l.conversation_id = ?"
        f" AND l.message_seq > ? AND m.seq = l.message_seq ORDER BY l.message_seq LIMIT {BATCH_ROWS}"
    )
    found: list[tuple[Message, bool]] = []
    after = 0
    while rows := await read(sql, query, conversation_id, after, slow=True):
        found += [(MESSAGES.load(sql, row), row[1] is None) for row in rows]
        after = rows[-1][2]
    return found


async def stored_seqs(sql: Sql, ids: Sequence[str]) -> dict[str, int]:
    """Of those messages that the project holds, by id."""
    found: dict[str, int] = {}
    for some in batches(ids):
        rows = await sql.rows(f"SELECT id, seq, project FROM messages WHERE id IN ({marks(some)})", *some)
        found |= {id: seq for id, seq, project in rows if project == sql.project}
    return found


async def log_once(tx: Tx, conversation_id: str, messages: Sequence[tuple[Message, int | None]]) -> None:
    """Logs each message with its `left_in`, unless the log has it or the store doesn't."""
    seqs = await stored_seqs(tx, [message.id for message, _ in messages])
    await tx.many(
        "INSERT INTO log (conversation_id, message_seq, left_in) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(conversation_id, seqs[message.id], left_in) for message, left_in in messages if message.id in seqs],
    )


async def deleted(sql: Sql, ids: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for some in batches(ids):
        query = f"SELECT id FROM tombstones WHERE id IN ({marks(some)}) AND project = ?"
        found |= {id for (id,) in await sql.rows(query, *some, sql.project)}
    return found


async def has_own_turns(sql: Sql, conversation_id: str) -> bool:
    own = f"conversation_id = ? AND (key IS NULL OR key NOT LIKE '{IMPORTED}%')"
    return await RUNS.first(sql, own, conversation_id, order="created_at") is not None
