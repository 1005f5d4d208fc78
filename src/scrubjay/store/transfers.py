"""Queries that read or write a whole history, for export and import."""

from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Record
from scrubjay.domain.runs import Run
from scrubjay.domain.scopes import Scope
from scrubjay.store.conversations import LOGGED
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import Page, Where, read
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql, Tx, batches, marks
from scrubjay.store.staging import PUBLISHED
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)
LogEntry = tuple[str, str, int | None]  # the ids of a conversation and a message, and `left_in`

_WALKED = 100
IMPORTED = "imported:"  # starts the key of a run that stands for one on another server


async def walk_log(sql: Sql, conversation_id: str) -> AsyncIterator[list[tuple[Message, bool]]]:
    """Each message after the system message, and whether it is in the window. No batch ends within a turn."""
    query = (
        f"SELECT m.data, l.left_in, l.message_seq FROM {LOGGED} AND l.conversation_id = ?"
        f" AND l.message_seq >= ? AND {PUBLISHED} ORDER BY l.message_seq LIMIT {_WALKED}"
    )
    batch: list[tuple[Message, bool]] = []
    after = 0
    while True:
        rows = await sql.rows(query, conversation_id, after)
        # Each read overlaps the last. A history is deleted from its start, so a delete that has caught up shows here.
        if after and (not rows or rows[0][2] != after):
            raise Conflict(f"Messages of {conversation_id} were deleted during the export.")
        for row in rows[1:] if after else rows:
            message = MESSAGES.load(sql, row)
            if len(batch) >= _WALKED and (message.run_id is None or message.run_id != batch[-1][0].run_id):
                yield batch
                batch = []
            batch.append((message, row[1] is None))
        if len(rows) < _WALKED:
            break
        after = rows[-1][2]
    if batch:
        yield batch


async def walk_runs(sql: Sql, conversation_id: str) -> AsyncIterator[list[Run]]:
    page = Page(limit=_WALKED, order="asc")
    while runs := await RUNS.page(sql, page, Where().narrow("conversation_id = ?", conversation_id)):
        yield runs
        page = replace(page, after=runs[-1].id)


async def scopes_of(sql: Sql, agent_ids: Sequence[str]) -> list[Scope]:
    query = f"SELECT agent_id, audience, isolation FROM scopes WHERE agent_id IN ({marks(agent_ids)})"
    return [Scope(*row) for row in await read(sql, f"{query} ORDER BY audience, id", *agent_ids, slow=True)]


async def in_scopes(sql: Sql, table: Table[R], scope_ids: Sequence[str]) -> list[R]:
    return [each for ids in batches(scope_ids) for each in await table.select(sql, f"scope_id IN ({marks(ids)})", *ids)]


async def stored_seqs(sql: Sql, ids: Sequence[str]) -> dict[str, int]:
    """Of those messages that the project holds, by id."""
    found: dict[str, int] = {}
    for some in batches(ids):
        rows = await sql.rows(f"SELECT id, seq, project FROM messages WHERE id IN ({marks(some)})", *some)
        found |= {id: seq for id, seq, project in rows if project == sql.project}
    return found


async def log_once(tx: Tx, entries: Sequence[LogEntry]) -> None:
    """Logs each message, unless the log has it or the store doesn't."""
    seqs = await stored_seqs(tx, [id for _, id, _ in entries])
    await tx.many(
        "INSERT INTO log (conversation_id, message_seq, left_in) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(conversation_id, seqs[id], left_in) for conversation_id, id, left_in in entries if id in seqs],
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
