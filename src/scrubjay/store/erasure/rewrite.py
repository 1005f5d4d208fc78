"""Rewrites the records that hold a copy of a text, and stops running turns from writing new copies."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scrubjay.domain.messages import Message, Text
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Record
from scrubjay.domain.text import to_json
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure.find import AgentRecords, RowsOf
from scrubjay.store.messages import MESSAGES
from scrubjay.store.prompts import head_of
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Row, Store, Tx
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)
Head = tuple[str, list[ToolSpec]]  # a system message and its tools


async def unindex(tx: Tx, table: str, id: str) -> None:
    """Removes a message's or passage's entry and vector."""
    source = f"{table.removesuffix('s')}_seq = (SELECT seq FROM {table} WHERE id = ?)"
    if table == "messages":
        await tx.rows(f"DELETE FROM unindexed_messages WHERE {source}", id)
    await tx.rows(f"DELETE FROM search_entries WHERE {source}", id)


async def records(tx: Tx, table: Table[R], ids: Sequence[str], change: Callable[[R], R]) -> None:
    """Changes those of the records that are still there."""
    for id in ids:
        if record := await table.lock_if_exists(tx, id):
            await table.update(tx, change(record))


async def clear_run(tx: Tx, run_id: str) -> None:
    """Drops the run's stream and its last tool output."""
    await tx.rows("DELETE FROM run_events WHERE run_id = ?", run_id)
    await records(tx, RUNS, [run_id], lambda run: replace(run, history=replace(run.history, last_output="")))


async def backlog(tx: Tx, searched: AgentRecords, change: Callable[[str], str]) -> None:
    """Changes the lines that wait for the agents' next turns: a group's chatter, and events for the heartbeat."""
    where = searched.rows_of("backlog")
    for seq, line in await tx.rows(f"SELECT seq, line FROM backlog WHERE {where}", *where.args):
        if (changed := change(line)) != line:
            await tx.rows("UPDATE backlog SET line = ? WHERE seq = ?", changed, seq)


async def reindex(tx: Tx, message_id: str) -> None:
    """A message that an import still holds is queued by that import."""
    await tx.rows(
        "INSERT INTO unindexed_messages (scope_id, message_seq, project)"
        " SELECT coalesce(nullif(scope_id, ''), agent_id), seq, project FROM messages WHERE id = ?"
        " AND NOT EXISTS (SELECT 1 FROM staged_messages WHERE message_seq = messages.seq) ON CONFLICT DO NOTHING",
        message_id,
    )


async def invalidate_prompts(tx: Tx, searched: AgentRecords, phrases: Collection[int]) -> None:
    """Has the scopes' next prompts rendered afresh, and tells their running turns that what they read is outdated."""
    running = "id IN (SELECT conversation_id FROM queue WHERE node IS NOT NULL)"
    theirs = searched.rows_of("conversations")
    own = {each.id for each in await CONVERSATIONS.select(tx, f"{running} AND {theirs}", *theirs.args)}
    for seen in await CONVERSATIONS.select(tx, running, tail="ORDER BY id"):
        if seen.id in own or (searched.audience is None and seen.speaker_id in searched.agent_ids):
            await CONVERSATIONS.lock_if_exists(tx, seen.id)
            if locked := await CONVERSATIONS.first(tx, f"id = ? AND {running}", seen.id):
                forgotten = tuple(sorted({*phrases, *(locked.forgotten or ())}))
                await CONVERSATIONS.update(tx, replace(locked, forgotten=forgotten))
    views = searched.rows_of("memory_views")
    await tx.rows(f"DELETE FROM memory_views WHERE {views}", *views.args)


async def heads(tx: Tx, keys: Sequence[Row], change: Callable[[Head], Head]) -> None:
    """Changes stored system messages and tool lists. A key is an agent's id and a digest."""
    where = "WHERE agent_id = ? AND digest = ?"
    for key in keys:
        await tx.rows(f"SELECT 1 FROM prompt_heads {where}{tx.for_update}", *key)
        if head := await head_of(tx, *key):
            await tx.rows(f"UPDATE prompt_heads SET data = ? {where}", to_json(change(head)), *key)


async def all_heads(store: Store, rows_of: RowsOf, change: Callable[[Head], Head]) -> None:
    """One commit for each head that changes, so that no turn waits long."""
    where = rows_of("prompt_heads")
    for key in await store.rows(f"SELECT agent_id, digest FROM prompt_heads WHERE {where}", *where.args):
        if (head := await head_of(store, *key)) and change(head) != head:
            await store.write(partial(heads, keys=[key], change=change))


async def notes(store: Store, rows_of: RowsOf, change: Callable[[str], str]) -> None:
    """Changes notes and listed system messages. A view that would change is dropped, to be rendered afresh."""

    def changed(note: Message) -> Message:
        parts = (replace(part, text=change(part.text)) if isinstance(part, Text) else part for part in note.parts)
        return replace(note, parts=tuple(parts))

    where = rows_of("messages").add("origin IN ('note', 'prompt')")
    notes = await MESSAGES.scan(store, str(where), *where.args, order="seq + 0")
    ids = [note.id for note in notes if changed(note) != note]
    where = rows_of("memory_views")
    rows = await store.slow_rows(f"SELECT conversation_id, agent_id, data FROM memory_views WHERE {where}", *where.args)
    stale = [(id, agent_id) for id, agent_id, data in rows if change(text := msgspec.json.decode(data)["text"]) != text]

    async def work(tx: Tx) -> None:
        await records(tx, MESSAGES, ids, changed)
        await tx.many("DELETE FROM memory_views WHERE conversation_id = ? AND agent_id = ?", stale)

    if ids or stale:
        await store.write(work)
