"""Queries on the messages that wait for fact extraction, and on each scope's job.

A job is due once a batch is full, or at `quiet_at`. It is blocked while a worker holds it, and for a while after a
failure.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scrubjay.domain.facts import SourceState
from scrubjay.domain.messages import Message
from scrubjay.domain.scopes import Scope
from scrubjay.store import scopes
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Row, Sql, Store, Tx, batches, in_batch, marks, value
from scrubjay.store.staging import PUBLISHED

_INSERT = "INSERT INTO fact_sources (message_seq, scope_id, said_at)"
_WAITING = "state <> 'read' AND state = 'waiting'"  # the first test lets both planners use the partial index
_TYPED = "role = 'user' AND origin IS NULL"


class Source(NamedTuple):
    seq: int
    message: Message
    read_chars: int = 0
    tries: int = 0


class Job(NamedTuple):
    waiting: int  # messages; too many after some were deleted, until the job is next released
    quiet_at: int
    failures: int  # in a row
    holder: str | None
    blocked_until: int


async def add_run(tx: Tx, run_id: str) -> list[str]:
    """Queues what the user wrote in the run. Returns the scope's id for each message that is new."""
    selected = "SELECT seq, coalesce(nullif(scope_id, ''), agent_id), created_at FROM messages"
    query = f"{_INSERT} {selected} WHERE run_id = ? AND {_TYPED} ON CONFLICT DO NOTHING RETURNING scope_id"
    return [id for (id,) in await tx.rows(query, run_id)]


async def add(tx: Tx, scope_id: str, seqs: Sequence[int], state: SourceState = "waiting") -> None:
    selected = f"SELECT seq, ?, created_at, ? FROM messages WHERE seq IN ({marks(seqs)})"
    query = f"INSERT INTO fact_sources (message_seq, scope_id, said_at, state) {selected} ON CONFLICT DO NOTHING"
    await tx.rows(query, scope_id, state, *seqs)


async def requeue(tx: Tx, message_id: str) -> bool:
    """Has the message read again from its start. False if it was never queued."""
    query = "UPDATE fact_sources SET state = 'waiting', read_chars = 0, tries = 0"
    return await tx.change(f"{query} WHERE message_seq = (SELECT seq FROM messages WHERE id = ?)", message_id)


async def postpone(tx: Tx, scope_id: str, added: int, quiet_at: int, batch: int, now: int) -> int | None:
    """Counts new messages, and returns when the job is due. None if the scope has no job."""
    due: int | None = await value(
        tx,
        "UPDATE fact_jobs SET waiting = waiting + ?1, quiet_at = ?2,"
        " due_at = CASE WHEN waiting + ?1 >= ?3 THEN ?4 ELSE CAST(?2 AS BIGINT) END"
        " WHERE scope_id = ?5 RETURNING due_at",
        *(added, quiet_at, batch, now, scope_id),
    )
    return due


async def lock_job(tx: Tx, scope: Scope) -> Job:
    """Made if there is none. Whoever changes the scope's facts holds this lock."""
    if job := await lock_job_if_exists(tx, scope.id):
        return job
    await scopes.ensure(tx, scope)
    await tx.rows(
        "INSERT INTO fact_jobs (scope_id, project) VALUES (?, ?) ON CONFLICT DO NOTHING", scope.id, tx.project
    )
    return await lock_job(tx, scope)


async def lock_job_if_exists(tx: Tx, scope_id: str) -> Job | None:
    query = f"SELECT {', '.join(Job._fields)} FROM fact_jobs WHERE scope_id = ?{tx.for_update}"
    return next((Job(*row) for row in await tx.rows(query, scope_id)), None)


async def save_job(tx: Tx, scope_id: str, job: Job, due_at: int | None) -> None:
    columns = ", ".join(f"{name} = ?" for name in Job._fields)
    await tx.rows(f"UPDATE fact_jobs SET {columns}, due_at = ? WHERE scope_id = ?", *job, due_at, scope_id)


async def hold(tx: Tx, scope_id: str, holder: str, until: int, now: int, *, asked: bool) -> bool:
    """Takes the job if it is due. Whoever was `asked` takes it from anybody but a live holder."""
    free = f"blocked_until <= ?4 {'OR holder IS NULL' if asked else 'AND due_at <= ?4'}"
    query = f"UPDATE fact_jobs SET holder = ?1, blocked_until = ?2 WHERE scope_id = ?3 AND ({free})"
    return await tx.change(query, holder, until, scope_id, now)


async def renew(tx: Tx, scope_id: str, holder: str, until: int) -> None:
    await tx.rows("UPDATE fact_jobs SET blocked_until = ? WHERE scope_id = ? AND holder = ?", until, scope_id, holder)


async def held(sql: Sql) -> list[str]:
    return [id for (id,) in await sql.rows("SELECT holder FROM fact_jobs WHERE due_at >= 0 AND holder IS NOT NULL")]


async def drop_holders(tx: Tx, holders: Sequence[str]) -> None:
    query = f"UPDATE fact_jobs SET holder = NULL, blocked_until = 0 WHERE due_at >= 0 AND holder IN ({marks(holders)})"
    await tx.rows(query, *holders)


async def due(sql: Sql, now: int, limit: int) -> Sequence[Row]:
    """Project and scope of the jobs that have waited longest, in any project."""
    query = "SELECT project, scope_id FROM fact_jobs WHERE due_at <= ?1 AND blocked_until <= ?1 ORDER BY due_at"
    return await sql.rows(f"{query} LIMIT {limit}", now)


async def next_due(sql: Sql, now: int) -> int | None:
    soonest: int | None = await value(sql, "SELECT min(due_at) FROM fact_jobs WHERE due_at > ?", now)
    return soonest


async def count(sql: Sql, scope_id: str, state: SourceState = "waiting", limit: int = 2**31 - 1) -> int:
    rows = f"SELECT 1 FROM fact_sources WHERE scope_id = ? AND state <> 'read' AND state = ? LIMIT {limit}"
    return int(await value(sql, f"SELECT count(*) FROM ({rows}) AS unread", scope_id, state))


async def _sources(sql: Sql, where: str, order: str, limit: int, *args: object) -> list[Source]:
    chosen = f"SELECT * FROM fact_sources WHERE {where} ORDER BY {order} LIMIT {limit}"
    query = f"SELECT m.data, m.seq, s.read_chars, s.tries FROM ({chosen}) AS s CROSS JOIN messages m"
    rows = await sql.rows(f"{query} WHERE m.seq = s.message_seq ORDER BY {order}", *args)
    return [Source(row[1], MESSAGES.load(sql, row), row[2], row[3]) for row in rows]


async def next_up(sql: Sql, scope_id: str, limit: int, up_to: int = 2**63 - 1) -> list[Source]:
    """Oldest first, but those that have failed come after the rest."""
    where = f"scope_id = ? AND {_WAITING} AND message_seq + 0 <= ?"
    return await _sources(sql, where, "tries, said_at, message_seq", limit, scope_id, up_to)


async def waiting_messages(sql: Sql, scope_ids: Sequence[str], limit: int) -> list[Message]:
    """The newest messages whose facts are not extracted yet, oldest first."""
    where = f"scope_id IN ({marks(scope_ids)}) AND state <> 'read'"
    newest = await _sources(sql, where, "said_at DESC, message_seq DESC", limit, *scope_ids)
    return [each.message for each in reversed(newest)]


async def states(sql: Sql, message_ids: Sequence[str]) -> dict[str, SourceState]:
    """Of those messages that were ever queued."""
    query = "SELECT m.id, s.state FROM messages m JOIN fact_sources s ON s.message_seq = m.seq WHERE m.id IN ({})"
    return {id: state for ids in batches(message_ids) for id, state in await sql.rows(query.format(marks(ids)), *ids)}


async def update(tx: Tx, changes: Sequence[tuple[SourceState, int, int, int]]) -> None:
    """Each has the state, `read_chars`, `tries` and the message's `seq`."""
    await tx.many("UPDATE fact_sources SET state = ?, read_chars = ?, tries = ? WHERE message_seq = ?", changes)


async def retry_failed(tx: Tx, scope_id: str) -> None:
    query = "UPDATE fact_sources SET state = 'waiting', tries = 0 WHERE scope_id = ? AND state <> 'read' AND tries > 0"
    await tx.rows(query, scope_id)


async def drop_unread(tx: Tx, scope_id: str) -> None:
    await tx.rows("DELETE FROM fact_sources WHERE scope_id = ? AND state <> 'read'", scope_id)


async def scope_ids(store: Store, agent_id: str) -> list[str]:
    """All of the agent's scopes."""
    rows = await store.slow_rows("SELECT id FROM scopes WHERE agent_id = ? AND id <> agent_id", agent_id)
    return [agent_id, *(id for (id,) in rows)]


async def scopes_with_unread(store: Store, agent_id: str) -> list[str]:
    unread = "SELECT 1 FROM fact_sources WHERE scope_id = s.id AND state <> 'read'"
    rows = await store.slow_rows(f"SELECT id FROM scopes s WHERE agent_id = ? AND EXISTS ({unread})", agent_id)
    return [id for (id,) in rows]


async def unread(store: Store, scope_id: str, after: int, limit: int) -> list[tuple[Source, SourceState | None]]:
    """The scope's user messages that are not read, by `seq`. One with no state has never been queued."""
    found: list[Row] = []
    for within in ("m.agent_id = ? AND m.scope_id = ''", "m.scope_id = ? AND m.scope_id <> ''"):
        found += await store.slow_rows(
            "SELECT m.data, m.seq, coalesce(s.read_chars, 0), s.state FROM messages m"
            f" LEFT JOIN fact_sources s ON s.message_seq = m.seq WHERE {within} AND m.seq > ? AND {_TYPED}"
            f" AND coalesce(s.state, '') <> 'read' AND {PUBLISHED} ORDER BY m.seq LIMIT {limit}",
            *(scope_id, after),
        )
    found.sort(key=lambda row: row[1])
    return [(Source(row[1], MESSAGES.load(store, row), row[2]), row[3]) for row in found[:limit]]


async def messages_before(sql: Sql, source: Source) -> list[Message]:
    """The few before this one in its conversation, newest first."""
    before = "SELECT message_seq FROM log WHERE conversation_id = ? AND message_seq < ? ORDER BY message_seq DESC"
    where, args = "seq " + in_batch(sql, f"{before} LIMIT 4"), (source.message.conversation_id, source.seq)
    return await MESSAGES.select(sql, where, *args, tail="ORDER BY seq DESC")
