"""Queries on what jobs, webhooks and helpers leave behind, and that is deleted after a while."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.domain.runs import Run
from scrubjay.store.messages import MESSAGES, of_run
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Row, Sql, Tx


async def mark_run(tx: Tx, run_id: str, ends_at: datetime) -> None:
    query = "INSERT INTO expiring_runs (run_id, ends_at) VALUES (?, ?)"
    await tx.rows(f"{query} ON CONFLICT (run_id) DO UPDATE SET ends_at = excluded.ends_at", run_id, micros(ends_at))


async def expired_runs(sql: Sql, now: datetime, limit: int) -> Sequence[Row]:
    """Project, conversation and id, of every project."""
    query = "SELECT r.project, r.conversation_id, r.id FROM expiring_runs p CROSS JOIN runs r"
    return await sql.rows(f"{query} WHERE r.id = p.run_id AND p.ends_at < ? LIMIT ?", micros(now), limit)


async def drop_run(tx: Tx, run_id: str) -> bool:
    """With its messages. False if a context window still holds one of them."""
    seen = "SELECT 1 FROM messages m CROSS JOIN log l WHERE m.run_id = ? AND l.message_seq = m.seq AND left_in IS NULL"
    if await tx.rows(f"{seen} LIMIT 1", run_id):
        return False
    given = {id for message in await of_run(tx, run_id) for id in (message.details or {}).get(TRANSCRIPT_OF, ())}
    query = "INSERT INTO pass_inputs (message_seq, run_id) SELECT seq, ? FROM messages WHERE id = ?"
    await tx.many(query, [(run_id, id) for id in given])
    await tx.rows("DELETE FROM messages WHERE run_id = ?", run_id)
    await tx.rows("DELETE FROM runs WHERE id = ?", run_id)
    return True


async def passes_over(sql: Sql, message_id: str) -> dict[str, list[Message]]:
    """By run, all that each expired sleep-time pass which read the message was given."""
    query = "SELECT p.run_id FROM messages m JOIN pass_inputs p ON p.message_seq = m.seq WHERE m.id = ?"
    given = "seq IN (SELECT message_seq FROM pass_inputs p WHERE p.run_id = ?)"
    return {id: await MESSAGES.select(sql, given, id) for (id,) in await sql.rows(query, message_id)}


async def runs_in(sql: Sql, conversation_id: str) -> list[Run]:
    return await RUNS.select(sql, "conversation_id = ?", conversation_id, tail="")


async def keep_conversation(tx: Tx, conversation_id: str) -> None:
    await tx.rows("DELETE FROM passing_conversations WHERE conversation_id = ?", conversation_id)


async def mark_tombstone(tx: Tx, id: str, ends_at: datetime) -> None:
    await tx.rows("UPDATE tombstones SET ends_at = ? WHERE id = ?", micros(ends_at), id)


async def drop_tombstones(tx: Tx, now: datetime) -> None:
    await tx.rows("DELETE FROM tombstones WHERE ends_at < ?", micros(now))


async def mark_temporary(tx: Tx, conversation_id: str, now: datetime, kept: timedelta) -> None:
    await tx.rows(
        "INSERT INTO passing_conversations (conversation_id, project, kept, ends_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(conversation_id, tx.project, kept // timedelta(microseconds=1), micros(now + kept)),
    )


async def is_temporary(sql: Sql, conversation_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM passing_conversations WHERE conversation_id = ?", conversation_id))


async def expired_conversations(sql: Sql, now: datetime, limit: int) -> Sequence[Sequence[str]]:
    """Project and id of the isolated runs' conversations that have been quiet for as long as they are kept."""
    return await sql.rows(
        "SELECT p.project, p.conversation_id FROM passing_conversations p"
        " JOIN conversations c ON c.id = p.conversation_id WHERE p.ends_at < ?1 AND c.active_at + p.kept < ?1"
        " AND NOT EXISTS (SELECT 1 FROM queue q WHERE q.conversation_id = c.id) LIMIT ?2",
        micros(now),
        limit,
    )
