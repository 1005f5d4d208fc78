"""Queries on runs, their steps, and the queue of those that are unfinished."""

from typing import Literal, NamedTuple

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.runs import Run, Step
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Sql, Tx
from scrubjay.store.table import Table

RUNS = Table(
    "runs",
    Run,
    "Run",
    {
        "status": lambda r: r.status,
        "stop_reason": lambda r: r.stop_reason,
        "fingerprint": lambda r: r.fingerprint,
        "epoch": lambda r: r.epoch,
        "chat_input": lambda r: r.options.chat and r.options.chat.input,
        "chat_parent": lambda r: r.options.chat and r.options.chat.parent,
    },
    fixed={
        "agent_id": lambda r: r.agent_id,
        "conversation_id": lambda r: r.conversation_id,
        "background": lambda r: int(r.options.background),
        "key": lambda r: r.key,
        "parent_run_id": lambda r: r.options.parent_run_id,
    },
)
STEPS = Table(
    "steps",
    Step,
    "Step",
    {"run_id": lambda s: s.run_id, "agent_id": lambda s: s.agent_id},
    fixed={"first_agent_id": lambda s: s.first_agent_id},
)


class QueueEntry(NamedTuple):
    """An unfinished run's place in its conversation's queue."""

    run_id: str
    position: int
    node: str | None  # set while the run holds the conversation's turn


async def queue_of(sql: Sql, conversation_id: str) -> list[QueueEntry]:
    query = "SELECT run_id, position, node FROM queue WHERE conversation_id = ? ORDER BY position"
    return [QueueEntry(*row) for row in await sql.rows(query, conversation_id)]


async def has_others(sql: Sql, run: Run) -> bool:
    """Whether any other run of its conversation is unfinished."""
    query = "SELECT 1 FROM queue WHERE conversation_id = ? AND run_id <> ? LIMIT 1"
    return bool(await sql.rows(query, run.conversation_id, run.id))


async def waiting_to_steer(sql: Sql, conversation_id: str) -> list[Run]:
    """The conversation's queued runs that have the option `steer`, in order."""
    query = "SELECT data FROM queue CROSS JOIN runs WHERE runs.id = queue.run_id AND queue.conversation_id = ?"
    query += " AND queue.node IS NULL AND data LIKE ? ORDER BY position"
    found = (RUNS.load(sql, row) for row in await sql.rows(query, conversation_id, '%"steer":true%'))
    return [run for run in found if run.options.steer]


async def unfinished_ids(sql: Sql, conversation: Conversation) -> list[str]:
    """The run that waits for approval, if any, and then those in the queue."""
    paused = [conversation.pending.run_id] if conversation.pending else []
    return paused + [entry.run_id for entry in await queue_of(sql, conversation.id)]


def join_queue(tx: Tx, run: Run, position: int, node: str | None) -> None:
    query = "INSERT INTO queue (run_id, project, conversation_id, position, node) VALUES (?, ?, ?, ?, ?)"
    tx.later(query, run.id, tx.project, run.conversation_id, position, node)


async def hand_to(tx: Tx, run_id: str, node: str) -> None:
    await tx.rows("UPDATE queue SET node = ? WHERE run_id = ?", node, run_id)


def leave_queue(tx: Tx, run_id: str) -> None:
    tx.later("DELETE FROM queue WHERE run_id = ?", run_id)


async def unfinished(sql: Sql, owner: Literal["agent_id", "conversation_id"], id: str) -> list[Run]:
    """An agent's or a conversation's unfinished runs, oldest first."""
    query = "SELECT data FROM queue CROSS JOIN runs WHERE runs.id = queue.run_id AND runs.project = ?"
    rows = await sql.rows(f"{query} AND runs.{owner} = ? ORDER BY seq", sql.project, id)
    return [RUNS.load(sql, row) for row in rows]


async def update_fenced(tx: Tx, run: Run, epoch: int) -> bool:
    """False, with nothing written, if the stored run has left that epoch."""
    return await RUNS.update(tx, run, "epoch = ?", epoch)


async def children(sql: Sql, run_id: str) -> list[Run]:
    return await RUNS.select(sql, "parent_run_id = ?", run_id)


async def steps_of(sql: Sql, run_id: str) -> list[Step]:
    return await STEPS.select(sql, "run_id = ?", run_id)


async def with_key(sql: Sql, conversation_id: str, key: str) -> Run | None:
    return await RUNS.first(sql, "conversation_id = ? AND key = ?", conversation_id, key)


async def undelivered(sql: Sql, conversation_id: str, fingerprint: str, since: int) -> Run | None:
    where = "conversation_id = ? AND created_at > ? AND fingerprint = ?"
    return await RUNS.first(sql, where, conversation_id, since, fingerprint, order="created_at DESC")


async def is_unfinished(sql: Sql, run_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM queue WHERE run_id = ?", run_id))


async def open_runs(sql: Sql) -> list[Run]:
    """The project's runs that wait for approval, run or are queued."""
    paused = await CONVERSATIONS.select(sql, "approval_id IS NOT NULL", tail="")
    waiting = await RUNS.by_ids(sql, [each.pending.run_id for each in paused if each.pending])
    return [*waiting.values(), *await RUNS.select(sql, "id IN (SELECT run_id FROM queue)", tail="")]
