"""Queries on messages, and on the log that places them in a conversation and its window."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from scrubjay.domain.attachments import detach
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import MAX_CALLS, Attachment, Message
from scrubjay.store import attachments
from scrubjay.store.conversations import CONVERSATIONS, LOGGED, stored_scope_id
from scrubjay.store.sql import Sql, Tx, containing, value
from scrubjay.store.table import Table

MESSAGES = Table(
    "messages",
    Message,
    "Message",
    {
        "agent_id": lambda m: m.agent_id,
        "conversation_id": lambda m: m.conversation_id,
        "scope_id": lambda m: m.scope_id,
        "run_id": lambda m: m.run_id,
        "role": lambda m: m.role,
        "origin": lambda m: m.origin,
    },
)

_decode_list = msgspec.json.Decoder(list[Message]).decode

_HISTORY = f"SELECT m.data, m.seq FROM {LOGGED} AND l.conversation_id = ?"


def placed(message: Message, conversation: Conversation) -> Message:
    """The message as one of this conversation, and so of its scope."""
    agent_id = message.agent_id or conversation.agent_id
    scope_id = stored_scope_id(conversation, agent_id)
    return replace(message, agent_id=agent_id, conversation_id=conversation.id, scope_id=scope_id)


async def append(
    tx: Tx,
    conversation: Conversation,
    messages: Sequence[Message],
    *,
    in_window: bool = True,
    files: Mapping[str, Attachment] | None = None,
) -> list[int]:
    """Adds messages to the end of the conversation's log, and returns their `seq` values.

    `files` are from a caller that has detached them already.
    """
    if files is None:
        messages, files = detach(messages)
    seqs = [await MESSAGES.insert(tx, placed(message, conversation)) for message in messages]
    await attachments.keep(tx, conversation.scope, messages, files)
    query = "INSERT INTO log (conversation_id, message_seq, left_in) VALUES (?, ?, ?)"
    rows = [(conversation.id, seq, None if in_window else 0) for seq in seqs]
    if len(rows) <= 2:
        for row in rows:
            tx.later(query, *row)
    else:
        await tx.many(query, rows)
    return seqs


async def in_window(sql: Sql, conversation_id: str) -> list[Message]:
    """In the order of the log, where a summary comes after the messages that were kept."""
    known, last, size = sql.cache.get("window", conversation_id) or ((), 0, 0)
    query = f"{_HISTORY} AND l.left_in IS NULL AND l.message_seq > ? ORDER BY l.message_seq"
    if rows := await sql.rows(query, conversation_id, last):
        added = f"[{','.join([row[0] for row in rows])}]"  # to decode in one call, as this is read at every step
        known, size = (*known, *_decode_list(added)), size + len(added)
        sql.cache.put("window", conversation_id, (known, rows[-1][1], size), size)
    return list(known)


async def context_as_it_was(sql: Sql, conversation_id: str, generation: int, last_seq: int) -> list[Message]:
    query = f"{_HISTORY} AND l.message_seq <= ? AND (l.left_in IS NULL OR l.left_in > ?) ORDER BY l.message_seq"
    return [MESSAGES.load(sql, row) for row in await sql.rows(query, conversation_id, last_seq, generation)]


async def last_seq(sql: Sql, conversation_id: str) -> int:
    return await value(sql, "SELECT max(message_seq) FROM log WHERE conversation_id = ?", conversation_id) or 0


async def evict(tx: Tx, conversation: Conversation, message_ids: Sequence[str]) -> Conversation:
    """Takes messages out of the window of a locked conversation. They stay in its log."""
    conversation = replace(conversation, generation=conversation.generation + 1)
    await tx.many(
        "UPDATE log SET left_in = ? WHERE conversation_id = ? AND left_in IS NULL"
        " AND message_seq = (SELECT seq FROM messages WHERE id = ?)",
        [(conversation.generation, conversation.id, id) for id in message_ids],
    )
    await CONVERSATIONS.update(tx, conversation)
    return conversation


async def of_run(sql: Sql, run_id: str) -> list[Message]:
    return await MESSAGES.select(sql, "run_id = ?", run_id)


async def answering(sql: Sql, asked: Message) -> list[Message]:
    """The messages with the results of an assistant's calls. After an approval they are in a later run."""
    patterns = [containing(call.id) for call in asked.calls[:MAX_CALLS]]
    test = " OR ".join(["data LIKE ? ESCAPE '\\'"] * len(patterns))
    later = "agent_id = ? AND scope_id = ? AND seq > (SELECT seq FROM messages WHERE id = ?) AND role = 'tool'"
    return await MESSAGES.select(sql, f"{later} AND ({test})", asked.agent_id, asked.scope_id, asked.id, *patterns)


async def recent(sql: Sql, conversation_id: str, role: str) -> list[Message]:
    """The messages of one role among a conversation's newest 100, newest first."""
    newest = "SELECT message_seq FROM log WHERE conversation_id = ? ORDER BY message_seq DESC LIMIT 100"
    return await MESSAGES.select(
        sql, f"seq IN ({newest}) AND role = ?", conversation_id, role, tail="ORDER BY seq DESC"
    )


async def count_in_log(sql: Sql, conversation_id: str) -> int:
    return int(await value(sql, "SELECT count(*) FROM log WHERE conversation_id = ?", conversation_id))


async def last_typed(sql: Sql, conversation_id: str) -> Message | None:
    """The newest message that the user wrote."""
    heard = "m.role = 'user' AND m.origin IS NULL AND coalesce(l.left_in, 1) > 0"
    query = f"{_HISTORY} AND {heard} ORDER BY l.message_seq DESC LIMIT 1"
    rows = await sql.rows(query, conversation_id)
    return MESSAGES.load(sql, rows[0]) if rows else None
