"""Finds the records that may hold a copy of a text."""

from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Any, TypeVar

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Record, micros
from scrubjay.domain.schedules import Schedule
from scrubjay.domain.text import to_json
from scrubjay.store.archives import PASSAGES
from scrubjay.store.blocks import VERSIONS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.paging import json_field
from scrubjay.store.schedules import LISTED, SCHEDULES
from scrubjay.store.sql import IN_PROJECT, Row, Sql, Store, Tx, batches, containing, marks, value
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)


def _has_any(sql: Sql, texts: Collection[str]) -> tuple[str, str]:
    """A condition that a row's JSON has one of the texts in a string, and its argument."""
    escaped = to_json([to_json(text)[1:-1] for text in set(texts)])
    if sql.dialect == "sqlite":
        return "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(data, value))", escaped
    each = "json_array_elements_text(CAST(CAST(? AS TEXT) AS json)) AS value"
    return f"EXISTS (SELECT 1 FROM {each} WHERE strpos(data, value) > 0)", escaped


class AgentRecords:
    """Searches the records of some agents."""

    def __init__(self, store: Store, agent_ids: Sequence[str]) -> None:
        self._store, self.agent_ids = store, agent_ids
        self._theirs = f"agent_id IN ({marks(agent_ids)})"

    async def _select(self, table: Table[R], where: str, *args: Any) -> list[R]:
        """`where` starts with the test for the agents."""
        query = f"SELECT {table.stored} FROM {table.name} WHERE {where} AND {IN_PROJECT} ORDER BY seq"
        rows = await self._store.slow_rows(query, *self.agent_ids, *args, self._store.project)
        return [table.load(self._store, row) for row in rows]

    async def holding(self, table: Table[R], texts: Sequence[str]) -> list[R]:
        test, wanted = _has_any(self._store, texts)
        # What a channel says by itself, such as a repeated request for approval, belongs to no agent.
        theirs = f"({self._theirs} OR agent_id IS NULL)" if table.name == OUTBOX.name else self._theirs
        return await self._select(table, f"{theirs} AND {test}", wanted)

    async def heads_holding(self, texts: Sequence[str]) -> Sequence[Row]:
        test, wanted = _has_any(self._store, texts)
        query = f"SELECT agent_id, digest FROM prompt_heads WHERE {self._theirs} AND {test}"
        return await self._store.slow_rows(query, *self.agent_ids, wanted)

    async def written_messages(self) -> AsyncIterator[list[Message]]:
        """The agents' replies, tool results and summaries, in batches."""
        written = f"{self._theirs} AND role IN ('assistant', 'tool', 'summary')"
        rows = await self._store.slow_rows(f"SELECT id FROM messages WHERE {written}", *self.agent_ids)
        for ids in batches([id for (id,) in rows]):
            yield list((await MESSAGES.by_ids(self._store, ids)).values())

    async def schedules(self) -> list[Schedule]:
        return await self._select(SCHEDULES, f"{self._theirs} AND {LISTED}")

    async def passages(self, texts: Sequence[str], period: tuple[datetime, datetime] | None) -> list[Passage]:
        """Of the agents' archives: those that hold one of the texts, or were made in the period."""
        test, wanted = _has_any(self._store, texts)
        where = f"archive_id IN (SELECT archive_id FROM agent_archives WHERE {self._theirs})"
        start, end = map(micros, period) if period else (1, 0)
        return await self._select(PASSAGES, f"{where} AND ({test} OR created_at BETWEEN ? AND ?)", wanted, start, end)

    async def summaries_since(self, record: Record) -> list[Message]:
        where = f"{self._theirs} AND role = 'summary' AND created_at >= ?"
        return await self._select(MESSAGES, where, micros(record.created_at))

    async def versions_since(self, record: Record) -> list[BlockVersion]:
        """Of the blocks that the agents hold, and of any others that their runs wrote to."""
        author = json_field(self._store, "author")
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


async def block_ids(store: Store, agent_ids: Sequence[str]) -> set[str]:
    """The blocks that the agents hold or have held, and their conversations' private copies."""
    theirs = f"agent_id IN ({marks(agent_ids)})"
    rows = await store.rows(
        f"SELECT block_id FROM agent_blocks WHERE {theirs} UNION SELECT block_id FROM detached_blocks WHERE {theirs}",
        *(*agent_ids, *agent_ids),
    )
    query = f"SELECT data FROM conversations WHERE {theirs} AND data LIKE '%\"isolated_block_ids\"%'"
    isolating = [CONVERSATIONS.load(store, row) for row in await store.slow_rows(query, *agent_ids)]
    return {*(id for (id,) in rows), *(id for each in isolating for id in each.isolated_block_ids)}


async def versions_of(store: Store, *block_ids: str) -> list[BlockVersion]:
    query = f"SELECT data FROM block_versions WHERE block_id IN ({marks(block_ids)}) AND {IN_PROJECT} ORDER BY version"
    return [VERSIONS.load(store, row) for row in await store.slow_rows(query, *block_ids, store.project)]


async def tool_messages(store: Store, agent_id: str, text: str) -> list[Message]:
    """The agent's messages with calls or results that have the text, in any letter case. No index covers those."""
    rows = await store.slow_rows(
        "SELECT data FROM messages WHERE agent_id = ? AND (role = 'tool' OR data LIKE '%\"call\"%')"
        f" AND lower(data) LIKE lower(?) ESCAPE '\\' AND {IN_PROJECT} ORDER BY seq",
        *(agent_id, containing(text), store.project),
    )
    return [MESSAGES.load(store, row) for row in rows]


async def newest_seq(sql: Sql) -> int:
    return await value(sql, "SELECT max(seq) FROM messages") or 0


async def messages_after(sql: Sql, agent_ids: Sequence[str], seq: int) -> list[Message]:
    return await MESSAGES.select(sql, f"agent_id IN ({marks(agent_ids)}) AND seq > ?", *agent_ids, seq)


async def _log_entries(sql: Sql, message_ids: Collection[str]) -> list[tuple[str, int, int | None]]:
    """Each conversation that holds one of the messages, the message's `seq`, and when it left that window."""
    query = "SELECT l.conversation_id, m.seq, l.left_in FROM messages m JOIN log l ON l.message_seq = m.seq"
    query += " WHERE m.id IN ({})"
    return [tuple(row) for ids in batches(list(message_ids)) for row in await sql.rows(query.format(marks(ids)), *ids)]


async def conversations_with(sql: Sql, message_ids: Collection[str]) -> list[str]:
    return sorted({id for id, _, _ in await _log_entries(sql, message_ids)})


async def summaries_of(tx: Tx, message_ids: Collection[str]) -> list[Message]:
    """The summaries that may have been made from one of the messages, or from such a summary."""
    found: dict[str, Message] = {}
    while message_ids:
        earliest: dict[str, int] = {}
        for conversation_id, seq, left_in in await _log_entries(tx, message_ids):
            if left_in:
                earliest[conversation_id] = min(seq, earliest.get(conversation_id, seq))
        later = (
            "role = 'summary' AND seq IN (SELECT message_seq FROM log WHERE conversation_id = ? AND message_seq > ?)"
        )
        new = {each.id: each for first in earliest.items() for each in await MESSAGES.select(tx, later, *first)}
        message_ids = new.keys() - found.keys()
        found |= new
    return list(found.values())


async def agents_shown(store: Store, texts: Collection[str]) -> set[str]:
    """The agents with a stored system message or tool list that has one of the texts in a string."""
    if not texts:
        return set()
    test, wanted = _has_any(store, texts)
    shown = f"EXISTS (SELECT 1 FROM prompt_heads h WHERE h.agent_id = a.id AND {test})"
    rows = await store.slow_rows(f"SELECT a.id FROM agents a WHERE a.project = ? AND {shown}", store.project, wanted)
    return {id for (id,) in rows}


async def holders_of(store: Store, block_ids: Sequence[str]) -> set[str]:
    rows = await store.rows(f"SELECT agent_id FROM agent_blocks WHERE block_id IN ({marks(block_ids)})", *block_ids)
    return {agent_id for (agent_id,) in rows}


async def texts_held(store: Store, agent_id: str) -> set[tuple[str, str]]:
    """The label and value of each version of the agent's blocks."""
    held = "block_id IN (SELECT block_id FROM agent_blocks WHERE agent_id = ?)"
    return {(version.label, version.value) for version in await VERSIONS.select(store, held, agent_id, tail="")}
