"""Queries on the turns of front ends' chats."""

from collections.abc import Sequence
from typing import Literal

from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.domain.runs import Run
from scrubjay.store.conversations import LISTED, LOGGED
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql, Tx, value

_MAX_CANDIDATES = 20


async def marked(sql: Sql, by: Literal["input", "parent"], digest: str) -> list[Run]:
    """The newest runs whose mark has the digest, newest first."""
    return await RUNS.select(sql, f"chat_{by} = ?", digest, tail=f"ORDER BY seq DESC LIMIT {_MAX_CANDIDATES}")


async def runs_after(sql: Sql, run: Run, limit: int = 2**31 - 1) -> list[Run]:
    """The later runs of its conversation, oldest first."""
    later = "conversation_id = ? AND created_at >= ? AND id <> ?"
    tail = f"ORDER BY created_at, seq LIMIT {limit}"
    return await RUNS.select(sql, later, run.conversation_id, micros(run.created_at), run.id, tail=tail)


async def message_before(sql: Sql, run: Run) -> str | None:
    """The id of the last message that its conversation had before it, other than a summary or a note."""
    start = await value(sql, "SELECT min(seq) FROM messages WHERE run_id = ?", run.id)  # none while it is queued
    query = f"SELECT m.id FROM {LOGGED} AND l.conversation_id = ? AND l.message_seq < ?"
    query += f" AND m.role IN ('user', 'assistant', 'tool') AND {LISTED}"
    rows = await sql.rows(f"{query} ORDER BY l.message_seq DESC LIMIT 1", run.conversation_id, start or 2**63 - 1)
    return rows[0][0] if rows else None


async def summaries_after(sql: Sql, conversation_id: str, message_id: str) -> list[Message]:
    later = "SELECT message_seq FROM log WHERE conversation_id = ? AND message_seq >= "
    later += "(SELECT seq FROM messages WHERE id = ?)"
    return await MESSAGES.select(sql, f"role = 'summary' AND seq IN ({later})", conversation_id, message_id)


async def remove_from_log(tx: Tx, conversation_id: str, message_ids: Sequence[str]) -> None:
    """Also deletes those that no fork holds, and with them their index entries and facts."""
    await tx.many(
        "DELETE FROM log WHERE conversation_id = ? AND message_seq = (SELECT seq FROM messages WHERE id = ?)",
        [(conversation_id, id) for id in message_ids],
    )
    await tx.many(
        "DELETE FROM messages WHERE id = ? AND NOT EXISTS (SELECT 1 FROM log WHERE message_seq = messages.seq)",
        [(id,) for id in message_ids],
    )


async def restore_window(tx: Tx, conversation_id: str, generation: int) -> None:
    """Brings back the messages that have left the window since that generation."""
    await tx.rows(
        "UPDATE log SET left_in = NULL WHERE conversation_id = ? AND left_in > ?", conversation_id, generation
    )
