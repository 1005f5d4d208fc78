"""Finds the records that may hold a copy of a text."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import datetime
from typing import Literal, TypeVar

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Record, micros
from scrubjay.domain.schedules import Schedule
from scrubjay.domain.scopes import OWNER
from scrubjay.domain.text import to_json
from scrubjay.store import block_versions
from scrubjay.store.archives import PASSAGES
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import Where, json_field, read
from scrubjay.store.runs import STEPS
from scrubjay.store.schedules import LISTED, SCHEDULES
from scrubjay.store.sql import Row, Sql, Store, Tx, batches, containing, marks, value
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)
RowsOf = Callable[[str], Where]  # chooses among the rows of the table that it is given


def of_agent(agent_id: str) -> RowsOf:
    return lambda _: Where("agent_id = ?", agent_id)


def _has_any(sql: Sql, texts: Collection[str]) -> tuple[str, str]:
    """A condition that a row's JSON has one of the texts in a string, and its argument."""
    escaped = to_json([to_json(text)[1:-1] for text in set(texts)])
    if sql.dialect == "sqlite":
        return "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(data, value))", escaped
    each = "json_array_elements_text(CAST(CAST(? AS TEXT) AS json)) AS value"
    return f"EXISTS (SELECT 1 FROM {each} WHERE strpos(data, value) > 0)", escaped


class AgentRecords:
    """Searches the records of some agents' scopes for one audience, or with None for every audience."""

    def __init__(
        self, store: Store, agent_ids: Sequence[str], audience: str | None, scope_ids: Sequence[str] = ()
    ) -> None:
        self._store, self.agent_ids, self.audience = store, agent_ids, audience
        self._agents = Where(f"agent_id IN ({marks(agent_ids)})", *agent_ids)
        if audience is None:
            self._scopes = Where(f"scope_id IN (SELECT id FROM scopes WHERE {self._agents})", *agent_ids)
        else:
            self._scopes = Where(f"scope_id IN ({marks(scope_ids)})", *scope_ids)

    @classmethod
    async def of(cls, store: Store, agent_ids: Collection[str], audience: str | None) -> "AgentRecords":
        ids = sorted(agent_ids)
        if audience is None:
            return cls(store, ids, None)
        query = f"SELECT id FROM scopes WHERE audience = ? AND agent_id IN ({marks(ids)})"
        stored = [id for (id,) in await store.rows(query, audience, *ids)]
        return cls(store, ids, audience, stored + ids if audience == OWNER else stored)

    def _placed(self, at_home: str, elsewhere: str = "scope_id IS NOT NULL") -> Where:
        """For a table whose rows name their scope unless it is their agent's home. The tests match its indexes."""
        found, args = f"{elsewhere} AND {self._scopes}", self._scopes.args
        if self.audience:
            return Where(found, *args)
        home = self._agents if self.audience is None else f"{self._agents} AND {at_home}"
        return Where(f"({found}) OR ({home})", *args, *self.agent_ids)

    def _under(self, column: str, parent: str) -> Where:
        where = self.rows_of(parent)
        found = f"{column} IN (SELECT id FROM {parent} WHERE {where})"
        if self.audience is None:
            return Where(f"{found} OR {self._agents}", *where.args, *self.agent_ids)
        return Where(found, *where.args)

    def rows_of(self, table: str) -> Where:
        """The condition that a row of the table is one of these records."""
        match table:
            case "messages":
                return self._placed("scope_id = ''", "scope_id <> ''")
            case "prompt_heads":
                return self._placed("scope_id IS NULL")
            case "conversations":
                return self._placed("audience = '' AND scope_id IS NULL")
            case "runs" | "memory_views":
                return self._under("conversation_id", "conversations")
            case "steps":
                return self._under("run_id", "runs")
            case "outbox":  # what a channel says by itself, such as a repeated request for approval, has no agent
                return Where(f"{self._agents} OR agent_id IS NULL", *self.agent_ids).equal(audience=self.audience)
            case _:
                return Where(str(self._agents), *self.agent_ids).equal(audience=self.audience)

    async def _select(self, table: Table[R], where: Where) -> list[R]:
        return await table.scan(self._store, str(where), *where.args, order="seq + 0")

    async def _ids(self, column: str, table: str, where: Where) -> list[str]:
        rows = await self._store.slow_rows(f"SELECT DISTINCT {column} FROM {table} WHERE {where}", *where.args)
        return [id for (id,) in rows]

    async def holding(self, table: Table[R], texts: Sequence[str]) -> list[R]:
        return await self._select(table, self.rows_of(table.name).add(*_has_any(self._store, texts)))

    async def notes(self) -> list[Message]:
        return await self._select(MESSAGES, self.rows_of("messages").add("origin = 'note'"))

    async def heads_holding(self, texts: Sequence[str]) -> Sequence[Row]:
        where = self.rows_of("prompt_heads").add(*_has_any(self._store, texts))
        return await self._store.slow_rows(f"SELECT agent_id, digest FROM prompt_heads WHERE {where}", *where.args)

    async def written_messages(self) -> AsyncIterator[list[Message]]:
        """The replies, tool results and summaries, in batches."""
        written = self.rows_of("messages").add("role IN ('assistant', 'tool', 'summary')")
        for ids in batches(await self._ids("id", "messages", written)):
            yield list((await MESSAGES.by_ids(self._store, ids)).values())

    async def tool_messages(self, text: str) -> list[Message]:
        """The messages with calls or results that have the text, in any letter case. No index covers those."""
        where = self.rows_of("messages").add("role = 'tool' OR data LIKE '%\"call\"%'")
        return await self._select(MESSAGES, where.add("lower(data) LIKE lower(?) ESCAPE '\\'", containing(text)))

    async def messages_after(self, tx: Tx, seq: int) -> list[Message]:
        where = self.rows_of("messages").add("seq > ?", seq)
        return await MESSAGES.select(tx, str(where), *where.args)

    async def summaries_since(self, record: Record) -> list[Message]:
        where = self.rows_of("messages").add("role = 'summary' AND created_at >= ?", micros(record.created_at))
        return await self._select(MESSAGES, where)

    async def called_on(self, since: Record) -> list[str]:
        """The agents that have been sent a message or a task from these scopes."""
        parents = self.rows_of("runs")
        where = Where(f"parent_run_id IN (SELECT id FROM runs WHERE {parents})", *parents.args)
        # If the run that asked has expired or was deleted, the agent is known from the run's own `chain`.
        orphans = Where("parent_run_id IS NOT NULL")
        orphans.add("NOT EXISTS (SELECT 1 FROM runs parent WHERE parent.id = runs.parent_run_id)")
        orphans.add(*_has_any(self._store, self.agent_ids))
        if self.audience is not None:
            orphans.add("(SELECT audience FROM conversations c WHERE c.id = runs.conversation_id) = ?", self.audience)
        later = (each.add("created_at >= ?", micros(since.created_at)) for each in (where, orphans))
        return [id for each in later for id in await self._ids("agent_id", "runs", each)]

    async def schedules(self) -> list[Schedule]:
        return await self._select(SCHEDULES, self.rows_of("schedules").add(LISTED))

    async def passages(self, texts: Sequence[str], period: tuple[datetime, datetime] | None) -> list[Passage]:
        """Of the archives that the scopes write to: those that hold one of the texts, or were made in the period."""
        ids = await self._ids("id", "archives", self._scopes)
        ids += [] if self.audience else await self._ids("archive_id", "agent_archives", self._agents)
        test, wanted = _has_any(self._store, texts)
        start, end = map(micros, period) if period else (1, 0)
        where = Where(f"archive_id IN ({marks(ids)})", *ids)
        return await self._select(PASSAGES, where.add(f"{test} OR created_at BETWEEN ? AND ?", wanted, start, end))

    async def block_ids(self) -> set[str]:
        """The scopes' own blocks and isolated copies. For the owner, also those that the agents hold or have held."""
        isolating = self.rows_of("conversations").add("data LIKE '%\"isolated_block_ids\"%'")
        ids = {id for each in await self._select(CONVERSATIONS, isolating) for id in each.isolated_block_ids}
        ids.update(await self._ids("id", "blocks", self._scopes))
        ids.update(await self._ids("block_id", "scope_removals", self._scopes))
        for table in () if self.audience else ("agent_blocks", "detached_blocks"):
            ids.update(await self._ids("block_id", table, self._agents))
        return ids

    async def versions_since(self, record: Record) -> list[BlockVersion]:
        """Of those blocks, and for the owner of any others that the runs wrote to."""
        ids, runs = sorted(await self.block_ids()), self.rows_of("runs")
        where = Where(f"block_id IN ({marks(ids)})", *ids)
        if not self.audience:
            written = f"{json_field(self._store, 'author')} IN (SELECT id FROM runs WHERE {runs})"
            where = Where(f"{where} OR {written}", *ids, *runs.args)
        return await block_versions.scan(
            self._store, where.add("created_at >= ?", micros(record.created_at)), "seq + 0"
        )


async def speakers(sql: Sql, message: Message) -> list[str]:
    """The agents of every conversation that holds the message, and all who have spoken in its own."""
    rows = await read(
        sql,
        "SELECT c.agent_id FROM messages m JOIN log l ON l.message_seq = m.seq"
        " JOIN conversations c ON c.id = l.conversation_id WHERE m.id = ?"
        " UNION SELECT m.agent_id FROM log l JOIN messages m ON m.seq = l.message_seq WHERE l.conversation_id = ?",
        *(message.id, message.conversation_id),
        slow=True,
    )
    return [id for (id,) in rows]


async def versions_of(store: Store, *block_ids: str) -> list[BlockVersion]:
    return await block_versions.scan(store, Where(f"block_id IN ({marks(block_ids)})", *block_ids))


async def newest_seq(sql: Sql) -> int:
    return await value(sql, "SELECT max(seq) FROM messages") or 0


async def _log_entries(sql: Sql, message_ids: Collection[str]) -> list[tuple[str, int, int | None]]:
    """Each conversation that holds one of the messages, the message's `seq`, and when it left that window."""
    query = "SELECT l.conversation_id, m.seq, l.left_in FROM messages m JOIN log l ON l.message_seq = m.seq"
    query += " WHERE m.id IN ({})"
    return [tuple(row) for ids in batches(list(message_ids)) for row in await sql.rows(query.format(marks(ids)), *ids)]


async def conversations_with(sql: Sql, message_ids: Collection[str]) -> list[str]:
    return sorted({id for id, _, _ in await _log_entries(sql, message_ids)})


async def summaries_of(tx: Tx, message_ids: Collection[str]) -> list[Message]:
    """The summaries that may have been made from one of the messages, or from such a summary."""
    later = "role = 'summary' AND seq IN (SELECT message_seq FROM log WHERE conversation_id = ? AND message_seq > ?)"
    found: dict[str, Message] = {}
    while message_ids:
        earliest: dict[str, int] = {}
        for conversation_id, seq, left_in in await _log_entries(tx, message_ids):
            if left_in:
                earliest[conversation_id] = min(seq, earliest.get(conversation_id, seq))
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


async def heads_of_requests(store: Store, owner: Literal["id", "conversation_id"], id: str) -> set[tuple[str, str]]:
    """The agent and digest of each system message that holds the instructions of one of these runs' requests."""
    test = "(data LIKE '%\"client_instructions\":%' OR data LIKE '%\"override_system\":%')"
    steps = await STEPS.scan(store, f"run_id IN (SELECT id FROM runs WHERE {owner} = ? AND {test})", id)
    return {(step.agent_id, step.trace.digest) for step in steps if step.trace}


async def unused_heads(store: Store, keys: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those that no step's trace needs."""
    agent_ids = sorted({agent_id for agent_id, _ in keys})
    digest = "data ->> '$.trace.digest'" if store.dialect == "sqlite" else "CAST(data AS jsonb) #>> '{trace,digest}'"
    query = f"SELECT DISTINCT agent_id, {digest} FROM steps WHERE agent_id IN ({marks(agent_ids)})"
    return keys - {(row[0], row[1]) for row in await store.slow_rows(query, *agent_ids)}


async def holders_of(store: Store, block_ids: Sequence[str]) -> set[str]:
    rows = await store.rows(f"SELECT agent_id FROM agent_blocks WHERE block_id IN ({marks(block_ids)})", *block_ids)
    return {agent_id for (agent_id,) in rows}


async def texts_held(store: Store, agent_id: str) -> set[tuple[str, str]]:
    """The label and value of each version of the agent's blocks."""
    held = "block_id IN (SELECT block_id FROM agent_blocks WHERE agent_id = ?)"
    return {(version.label, version.value) for version in await block_versions.scan(store, Where(held, agent_id))}
