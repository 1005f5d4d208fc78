"""Queries that find a text's copies and remove its last traces."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Record, micros
from scrubjay.domain.text import to_json
from scrubjay.store.blocks import VERSIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql, Store, Tx, marks
from scrubjay.store.sqlite import SqliteDatabase


async def _messages(store: Store, agent_ids: Sequence[str], condition: str, *args: Any) -> list[Message]:
    query = f"SELECT data FROM messages WHERE agent_id IN ({marks(agent_ids)}) AND ({condition}) ORDER BY seq"
    return [MESSAGES.load(store, row) for row in await store.slow_rows(query, *agent_ids, *args)]


async def messages_holding(store: Store, agent_ids: Sequence[str], texts: Sequence[str]) -> list[Message]:
    position = "instr" if store.dialect == "sqlite" else "strpos"
    condition = " OR ".join([f"{position}(data, ?) > 0"] * len(texts)) or "1 = 0"
    return await _messages(store, agent_ids, condition, *(to_json(text)[1:-1] for text in texts))


async def summaries_since(store: Store, agent_ids: Sequence[str], record: Record) -> list[Message]:
    return await _messages(store, agent_ids, "role = 'summary' AND created_at >= ?", micros(record.created_at))


async def versions_since(sql: Sql, agent_ids: Sequence[str], record: Record) -> list[BlockVersion]:
    """Of the blocks that the agents hold, and of any others that their runs wrote to."""
    agents, author = (
        marks(agent_ids),
        "data ->> 'author'" if sql.dialect == "sqlite" else "CAST(data AS json) ->> 'author'",
    )
    held = f"block_id IN (SELECT block_id FROM agent_blocks WHERE agent_id IN ({agents}))"
    written = f"{author} IN (SELECT id FROM runs WHERE agent_id IN ({agents}))"
    where = f"created_at >= ? AND ({held} OR {written})"
    return await VERSIONS.select(sql, where, micros(record.created_at), *agent_ids, *agent_ids)


async def speakers(sql: Sql, message: Message) -> list[str]:
    """The agents of every conversation that holds the message, and all who have spoken in its own."""
    rows = await sql.rows(
        "SELECT c.agent_id FROM messages m JOIN log l ON l.message_seq = m.seq"
        " JOIN conversations c ON c.id = l.conversation_id WHERE m.id = ?"
        " UNION SELECT m.agent_id FROM log l JOIN messages m ON m.seq = l.message_seq WHERE l.conversation_id = ?",
        *(message.id, message.conversation_id),
    )
    return [id for (id,) in rows]


async def unindex(tx: Tx, table: str, id: str) -> None:
    """Removes a message's or passage's entry and vector. FTS5 would otherwise keep its terms until the next merge."""
    option = "INSERT INTO search_terms (search_terms, rank) VALUES ('secure-delete', ?)"
    source = f"{table.removesuffix('s')}_seq = (SELECT seq FROM {table} WHERE id = ?)"
    if table == "messages":
        await tx.rows(f"DELETE FROM unindexed_messages WHERE {source}", id)
    if tx.dialect == "sqlite":
        await tx.rows(option, 1)
    await tx.rows(f"DELETE FROM search_entries WHERE {source}", id)
    if tx.dialect == "sqlite":
        await tx.rows(option, 0)


async def clear_run(tx: Tx, run_id: str, change: Callable[[Any], Any]) -> None:
    """Drops the run's stream and last tool output, and changes the JSON of its deliveries and its schedule's log."""
    await tx.rows("DELETE FROM run_events WHERE run_id = ?", run_id)
    if (run := await RUNS.find(tx, run_id)) and run.history.last_output:
        await RUNS.update(tx, replace(run, history=replace(run.history, last_output="")), "epoch = ?", run.epoch)
    for table in ("outbox", "firings"):
        for seq, data in await tx.rows(f"SELECT seq, data FROM {table} WHERE run_id = ?{tx.for_update}", run_id):
            await tx.rows(f"UPDATE {table} SET data = ? WHERE seq = ?", to_json(change(msgspec.json.decode(data))), seq)


async def empty_log(store: Store) -> bool:
    """Whether no earlier copy of a page is left in a write-ahead log. PostgreSQL's is not ours to empty."""
    db = store.db
    if not isinstance(db, SqliteDatabase):
        return False
    log = db.path and db.path.resolve().with_name(f"{db.path.resolve().name}-wal")
    for _ in range(100):  # a long read holds the log for as long as it lasts
        await db.outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")
        if not log or not log.exists() or not log.stat().st_size:
            return True
        await asyncio.sleep(0.1)
    return False
