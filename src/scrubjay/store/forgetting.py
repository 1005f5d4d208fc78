"""Queries with which forgetting reaches blocks and summaries, and stops running turns from writing new copies."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.messages import Message
from scrubjay.store.blocks import VERSIONS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import IN_PROJECT, Sql, Store, Tx, containing, marks, value

_BATCH = 500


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


async def versions_of(store: Store, block_id: str) -> list[BlockVersion]:
    query = f"SELECT data FROM block_versions WHERE block_id = ? AND {IN_PROJECT} ORDER BY version"
    return [VERSIONS.load(store, row) for row in await store.slow_rows(query, block_id, store.project)]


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


async def _places(sql: Sql, message_ids: Collection[str]) -> list[tuple[str, int, int | None]]:
    """Each conversation that holds one of the messages, the message's `seq`, and when it left that context."""
    query = "SELECT l.conversation_id, m.seq, l.left_in FROM messages m JOIN log l ON l.message_seq = m.seq"
    ids = list(message_ids)
    batches = (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
    return [tuple(row) for some in batches for row in await sql.rows(f"{query} WHERE m.id IN ({marks(some)})", *some)]


async def lock_conversations(tx: Tx, message_ids: Collection[str]) -> None:
    """Those that hold the messages, so that none is compacted meanwhile."""
    for id in sorted({id for id, _, _ in await _places(tx, message_ids)}):
        await tx.rows(f"SELECT 1 FROM conversations WHERE id = ?{tx.for_update}", id)


async def summaries_of(tx: Tx, message_ids: Collection[str]) -> list[Message]:
    """The summaries that may have been made from one of the messages, or from such a summary."""
    found: dict[str, Message] = {}
    while message_ids:
        earliest: dict[str, int] = {}
        for conversation_id, seq, left_in in await _places(tx, message_ids):
            if left_in:
                earliest[conversation_id] = min(seq, earliest.get(conversation_id, seq))
        later = (
            "role = 'summary' AND seq IN (SELECT message_seq FROM log WHERE conversation_id = ? AND message_seq > ?)"
        )
        new = {each.id: each for place in earliest.items() for each in await MESSAGES.select(tx, later, *place)}
        message_ids = new.keys() - found.keys()
        found |= new
    return list(found.values())


async def index_again(tx: Tx, message_id: str) -> None:
    await tx.rows(
        "INSERT INTO unindexed_messages (agent_id, message_seq, project)"
        " SELECT agent_id, seq, project FROM messages WHERE id = ? ON CONFLICT DO NOTHING",
        message_id,
    )


async def outdate_prompts(tx: Tx, agent_ids: Sequence[str], phrases: Collection[int]) -> None:
    """Has the agents' next prompts rendered afresh, and tells their running turns that what they read is outdated."""
    running = "id IN (SELECT conversation_id FROM queue WHERE node IS NOT NULL)"
    for seen in await CONVERSATIONS.select(tx, running, tail="ORDER BY id"):
        if seen.agent_id in agent_ids or seen.speaker_id in agent_ids:
            await tx.rows(f"SELECT 1 FROM conversations WHERE id = ?{tx.for_update}", seen.id)
            if locked := await CONVERSATIONS.first(tx, f"id = ? AND {running}", seen.id):
                forgotten = tuple(sorted({*phrases, *(locked.forgotten or ())}))
                await CONVERSATIONS.update(tx, replace(locked, forgotten=forgotten))
    await tx.rows(f"DELETE FROM memory_views WHERE agent_id IN ({marks(agent_ids)})", *agent_ids)
