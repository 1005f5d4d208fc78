"""Queries that find a text's copies and remove its last traces."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Record, micros
from scrubjay.domain.schedules import Schedule
from scrubjay.domain.text import to_json
from scrubjay.store.archives import PASSAGES
from scrubjay.store.blocks import VERSIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS
from scrubjay.store.schedules import LISTED, SCHEDULES
from scrubjay.store.sql import IN_PROJECT, Row, Sql, Store, Tx, marks
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)


class Reach:
    """Searches the records of some agents."""

    def __init__(self, store: Store, agent_ids: Sequence[str]) -> None:
        self._store, self.agent_ids = store, agent_ids
        self._theirs = f"agent_id IN ({marks(agent_ids)})"

    async def _select(self, table: Table[R], where: str, *args: Any) -> list[R]:
        """`where` starts with the test for the agents."""
        query = f"SELECT {table.stored} FROM {table.name} WHERE {where} AND {IN_PROJECT} ORDER BY seq"
        rows = await self._store.slow_rows(query, *self.agent_ids, *args, self._store.project)
        return [table.load(self._store, row) for row in rows]

    def _has_any(self, texts: Sequence[str]) -> tuple[str, str]:
        """A test that a row's JSON has one of the texts in a string, and its argument."""
        escaped = to_json([to_json(text)[1:-1] for text in set(texts)])
        if self._store.dialect == "sqlite":
            return "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(data, value))", escaped
        each = "json_array_elements_text(CAST(CAST(? AS TEXT) AS json)) AS value"
        return f"EXISTS (SELECT 1 FROM {each} WHERE strpos(data, value) > 0)", escaped

    async def holding(self, table: Table[R], texts: Sequence[str]) -> list[R]:
        test, wanted = self._has_any(texts)
        # What a channel says by itself, such as a repeated request for approval, belongs to no agent.
        theirs = f"({self._theirs} OR agent_id IS NULL)" if table.name == OUTBOX.name else self._theirs
        return await self._select(table, f"{theirs} AND {test}", wanted)

    async def heads_holding(self, texts: Sequence[str]) -> Sequence[Row]:
        test, wanted = self._has_any(texts)
        query = f"SELECT agent_id, digest FROM prompt_heads WHERE {self._theirs} AND {test}"
        return await self._store.slow_rows(query, *self.agent_ids, wanted)

    async def schedules(self) -> list[Schedule]:
        return await self._select(SCHEDULES, f"{self._theirs} AND {LISTED}")

    async def passages(self, texts: Sequence[str], period: tuple[datetime, datetime] | None) -> list[Passage]:
        """Of the agents' archives: those that hold one of the texts, or were made in the period."""
        test, wanted = self._has_any(texts)
        where = f"archive_id IN (SELECT archive_id FROM agent_archives WHERE {self._theirs})"
        start, end = map(micros, period) if period else (1, 0)
        return await self._select(PASSAGES, f"{where} AND ({test} OR created_at BETWEEN ? AND ?)", wanted, start, end)

    async def summaries_since(self, record: Record) -> list[Message]:
        where = f"{self._theirs} AND role = 'summary' AND created_at >= ?"
        return await self._select(MESSAGES, where, micros(record.created_at))

    async def versions_since(self, record: Record) -> list[BlockVersion]:
        """Of the blocks that the agents hold, and of any others that their runs wrote to."""
        author = "data ->> 'author'" if self._store.dialect == "sqlite" else "CAST(data AS json) ->> 'author'"
        held = f"block_id IN (SELECT block_id FROM agent_blocks WHERE {self._theirs})"
        written = f"{author} IN (SELECT id FROM runs WHERE {self._theirs})"
        where = f"({held} OR {written}) AND created_at >= ?"
        return await self._select(VERSIONS, where, *self.agent_ids, micros(record.created_at))


async def speakers(sql: Sql, message: Message) -> list[str]:
    """The agents of every conversation that holds the message, and all who have spoken in its own."""
    rows = await sql.rows(
        "SELECT c.agent_id FROM messages m JOIN log l ON l.message_seq = m.seq"
        " JOIN conversations c ON c.id = l.conversation_id WHERE m.id = ?"
        " UNION SELECT m.agent_id FROM log l JOIN messages m ON m.seq = l.message_seq WHERE l.conversation_id = ?",
        *(message.id, message.conversation_id),
    )
    return [id for (id,) in rows]


async def called_on(store: Store, agent_ids: Sequence[str], since: Record) -> list[str]:
    """The agents to which those have sent a message or a task."""
    rows = await store.slow_rows(
        "SELECT DISTINCT child.agent_id FROM runs parent JOIN runs child ON child.parent_run_id = parent.id"
        f" WHERE parent.agent_id IN ({marks(agent_ids)}) AND child.created_at >= ?",
        *(*agent_ids, micros(since.created_at)),
    )
    return [id for (id,) in rows]


async def unindex(tx: Tx, table: str, id: str) -> None:
    """Removes a message's or passage's entry and vector."""
    source = f"{table.removesuffix('s')}_seq = (SELECT seq FROM {table} WHERE id = ?)"
    if table == "messages":
        await tx.rows(f"DELETE FROM unindexed_messages WHERE {source}", id)
    await tx.rows(f"DELETE FROM search_entries WHERE {source}", id)


async def rewrite(tx: Tx, table: Table[R], ids: Sequence[str], change: Callable[[R], R]) -> None:
    """Changes those of the records that are still there."""
    for id in ids:
        for record in await table.select(tx, "id = ?", id, tail=tx.for_update):
            await table.update(tx, change(record))


async def clear_run(tx: Tx, run_id: str) -> None:
    """Drops the run's stream and its last tool output."""
    await tx.rows("DELETE FROM run_events WHERE run_id = ?", run_id)
    await rewrite(tx, RUNS, [run_id], lambda run: replace(run, history=replace(run.history, last_output="")))


async def rewrite_backlog(tx: Tx, agent_ids: Sequence[str], change: Callable[[str], str]) -> None:
    """Changes the lines that wait for the agents' next turns: a group's chatter, and events for the heartbeat."""
    for seq, line in await tx.rows(f"SELECT seq, line FROM backlog WHERE agent_id IN ({marks(agent_ids)})", *agent_ids):
        if (changed := change(line)) != line:
            await tx.rows("UPDATE backlog SET line = ? WHERE seq = ?", changed, seq)


async def rewrite_heads(tx: Tx, heads: Sequence[Row], change: Callable[[str], str]) -> None:
    """Changes the system messages of traces."""
    for key in heads:
        for (data,) in await tx.rows("SELECT data FROM prompt_heads WHERE agent_id = ? AND digest = ?", *key):
            system, tools = msgspec.json.decode(data)
            changed = to_json([change(system), tools])
            await tx.rows("UPDATE prompt_heads SET data = ? WHERE agent_id = ? AND digest = ?", changed, *key)


async def empty_log(store: Store) -> bool:
    """Whether no earlier copy of a page is left in a write-ahead log. PostgreSQL's is not ours to empty."""
    return await store.db.wipe()
