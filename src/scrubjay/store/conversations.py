"""Queries on conversations."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.domain.text import to_json
from scrubjay.store import scopes
from scrubjay.store.paging import Where, json_field, read
from scrubjay.store.sql import IN_PROJECT, Sql, Tx, in_batch, marks, value
from scrubjay.store.table import Table

ArchiveStatus = Literal["unarchived", "archived", "all"]

# A log `l` with its messages `m`, read in that order. CROSS JOIN tells SQLite so. The addition keeps PostgreSQL from
# walking the messages, which it would do from the first one for every page.
LOGGED = "log l CROSS JOIN messages m WHERE m.seq = l.message_seq + 0"
LISTED = "(m.origin IS NULL OR m.origin NOT IN ('note', 'heartbeat', 'repeat'))"  # those are for the model alone
_DELETE_BATCH = 100  # what one commit deletes of a long history, so that other writers never wait for long


def stored_scope_id(conversation: Conversation, agent_id: str) -> str:
    """How the agent's rows name the conversation's scope: not at all if it is the owner's scope of that agent."""
    return "" if (id := conversation.scope.id) == agent_id else id


CONVERSATIONS = Table(
    "conversations",
    Conversation,
    "Conversation",
    {
        "session_key": lambda c: c.session_key,
        "listed": lambda c: int(not c.hidden and c.id != default_conversation_id(c.agent_id)),
        "active_at": lambda c: micros(c.last_message_at or c.created_at),
        "approval_id": lambda c: c.pending.message_id if c.pending else None,
        "approval_expires_at": lambda c: micros(c.pending.expires_at) if c.pending and c.pending.expires_at else None,
    },
    fixed={
        "agent_id": lambda c: c.agent_id,
        "audience": lambda c: c.audience,
        "scope_id": lambda c: stored_scope_id(c, c.agent_id) or None,
    },
)


async def of_session(sql: Sql, agent_id: str, session_key: str, audience: str | None) -> Conversation | None:
    """Each audience has session keys of its own. With None, it is the newest conversation of any that has the key."""
    named = "agent_id = ? AND session_key = ?"
    if audience is None:
        return await CONVERSATIONS.first(sql, named, agent_id, session_key, order="seq + 0 DESC")
    return await CONVERSATIONS.first(sql, f"{named} AND audience = ?", agent_id, session_key, audience, order="seq + 0")


async def ids_of_agent(sql: Sql, agent_id: str, limit: int = 2**31 - 1) -> list[str]:
    """Newest first."""
    query = f"SELECT id FROM conversations WHERE agent_id = ? AND {IN_PROJECT} ORDER BY created_at DESC, seq DESC"
    return [row[0] for row in await read(sql, f"{query} LIMIT ?", agent_id, sql.project, limit, slow=True)]


def where(
    sql: Sql, agent_id: str | None, status: ArchiveStatus, summary_contains: str | None, session_key: str | None
) -> Where:
    found = Where("listed = 1").contains(json_field(sql, "summary"), summary_contains)
    if agent_id:
        found.narrow("agent_id = ?", agent_id)
    if status != "all":
        found.scan(f"{json_field(sql, 'archived_at')} IS {'NOT NULL' if status == 'archived' else 'NULL'}")
    return found.matches("session_key", session_key)


def of_audience(sql: Sql, found: Where, audience: str) -> Where:
    """Keeps the audience's conversations, less those in which the agent worked in another agent's scope."""
    (found.narrow if audience else found.add)("audience = ?", audience)
    return found.add(f"{json_field(sql, 'scope_agent_id')} IS NULL")


async def awaiting_approval(sql: Sql, ids: Sequence[str]) -> list[Conversation]:
    return await CONVERSATIONS.select(sql, f"id IN ({marks(ids)}) AND approval_id IS NOT NULL", *ids, tail="")


def waiting_requests(sql: Sql, agent_id: str | None, audience: str | None) -> Where:
    """The messages that conversations wait on. Only paused conversations are read, through their own index."""
    # `|| ''` keeps the planner from walking all of the agent's conversations instead.
    paused = Where("project = ? AND approval_id IS NOT NULL", sql.project).matches("agent_id || ''", agent_id)
    paused.matches("audience || ''", audience)
    return Where().narrow(f"id IN (SELECT approval_id FROM conversations WHERE {paused})", *paused.args)


async def isolating(sql: Sql, block_id: str) -> list[Conversation]:
    """The conversations that have the block as their private copy."""
    return await CONVERSATIONS.scan(sql, "project = ? AND data LIKE ?", sql.project, f"%{block_id}%", order="seq + 0")


async def paused_on(sql: Sql, request_ids: Sequence[str]) -> list[Conversation]:
    return await CONVERSATIONS.select(sql, f"approval_id IN ({marks(request_ids)})", *request_ids, tail="")


async def context_ids(sql: Sql, ids: Sequence[str]) -> dict[str, list[str]]:
    """By conversation, the listed messages in its window: the system message, any summary, then the rest."""
    # SQLite reads the rows in the order of the log's index, and sorting them again would double the cost.
    order = " ORDER BY l.message_seq" if sql.dialect == "postgres" else ""
    query = (
        "SELECT l.conversation_id, string_agg(m.id, ' ') FILTER (WHERE m.role = 'summary'),"
        f" string_agg(m.id, ' '{order}) FILTER (WHERE m.role <> 'summary')"
        f" FROM {LOGGED} AND l.conversation_id IN ({marks(ids)}) AND l.left_in IS NULL"
        f" AND {LISTED} GROUP BY l.conversation_id"
    )
    rows = await read(sql, query, *ids, slow=len(ids) > 1)
    found = {id: f"{summary or ''} {rest or ''}".split() for id, summary, rest in rows}
    return {id: [system_message_id(id), *found.get(id, ())] for id in ids}


async def count_out_of_context(sql: Sql, conversation_id: str, limit: int = 10_000) -> int:
    """Counts no further than `limit`, so that the cost doesn't grow with the history."""
    left = "SELECT 1 FROM log WHERE conversation_id = ? AND message_seq > 0 AND left_in IS NOT NULL LIMIT ?"
    return int(await value(sql, f"SELECT count(*) FROM ({left}) AS gone", conversation_id, limit))


async def busy_ids(sql: Sql, agent_id: str) -> list[str]:
    """The agent's conversations that have unfinished runs."""
    query = "SELECT DISTINCT c.id FROM queue q CROSS JOIN conversations c WHERE c.id = q.conversation_id"
    return [row[0] for row in await sql.rows(f"{query} AND c.agent_id = ? ORDER BY c.id", agent_id)]


def system_message_id(conversation_id: str) -> str:
    return "message-" + conversation_id.removeprefix("conv-")


async def insert(tx: Tx, conversation: Conversation, system: Message) -> None:
    """The system message is listed but never in the model's window.

    Its `seq` is negative, so that it comes first even in a fork, whose other messages are older.
    """
    if scope_id := stored_scope_id(conversation, conversation.agent_id):
        await scopes.lock(tx, conversation.scope)
    seq = -await CONVERSATIONS.insert(tx, conversation)
    system = replace(system, scope_id=scope_id)
    await tx.rows(
        "INSERT INTO messages (seq, id, project, created_at, data, agent_id, conversation_id, scope_id, role, origin)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'system', 'prompt')",
        *(seq, system.id, tx.project, micros(system.created_at), to_json(system), system.agent_id, conversation.id),
        scope_id,
    )
    await tx.rows("INSERT INTO log (conversation_id, message_seq, left_in) VALUES (?, ?, 0)", conversation.id, seq)


async def context_around(sql: Sql, conversation_id: str, message_id: str | None) -> list[tuple[int, str]] | None:
    """The `seq` and JSON of the window's messages: today's, or those that left it together with the given one."""
    logged = f"FROM {LOGGED} AND l.conversation_id = ?"
    left_in = None
    if message_id:
        query = "SELECT l.left_in FROM messages m JOIN log l ON l.message_seq = m.seq WHERE m.id = ?"
        if not (rows := await sql.rows(f"{query} AND l.conversation_id = ?", message_id, conversation_id)):
            return None
        left_in = rows[0][0]
    test, args = ("IS NULL", ()) if left_in is None else ("= ? AND l.left_in > 0", (left_in,))
    query = f"SELECT m.seq, m.data {logged} AND l.left_in {test} ORDER BY l.message_seq"
    return [(row[0], row[1]) for row in await sql.rows(query, conversation_id, *args)]


async def share(tx: Tx, conversation_id: str, seqs: Sequence[int]) -> None:
    await tx.many("INSERT INTO log (conversation_id, message_seq) VALUES (?, ?)", [(conversation_id, s) for s in seqs])


async def delete_own_messages(tx: Tx, conversation_id: str, up_to: int = 2**63 - 1) -> None:
    """Empties the log, and deletes the messages that no other conversation's log holds."""
    # PostgreSQL may plan NOT EXISTS as a join with the whole log.
    own = (
        "SELECT l.message_seq FROM log l WHERE l.conversation_id = ?1 AND l.message_seq <= ?2"
        " AND (SELECT 1 FROM log o WHERE o.message_seq = l.message_seq AND o.conversation_id <> ?1 LIMIT 1) IS NULL"
    )
    await tx.rows(f"DELETE FROM messages WHERE seq {in_batch(tx, own)}", conversation_id, up_to)
    await tx.rows("DELETE FROM log WHERE conversation_id = ? AND message_seq <= ?", conversation_id, up_to)


async def delete_batch(tx: Tx, conversation_id: str) -> bool:
    """Deletes the oldest part of a history that is too long for one commit. False if it is short enough."""
    oldest = "SELECT id FROM runs WHERE conversation_id = ? ORDER BY created_at, seq"
    if await value(tx, f"{oldest} LIMIT 1 OFFSET {_DELETE_BATCH}", conversation_id):
        batch = in_batch(tx, f"{oldest} LIMIT {_DELETE_BATCH}")
        await tx.rows(f"DELETE FROM runs WHERE id {batch}", conversation_id)
        return True
    query = f"SELECT message_seq FROM log WHERE conversation_id = ? ORDER BY message_seq LIMIT 1 OFFSET {_DELETE_BATCH}"
    if up_to := await value(tx, query, conversation_id):
        await delete_own_messages(tx, conversation_id, up_to)
    return bool(up_to)
