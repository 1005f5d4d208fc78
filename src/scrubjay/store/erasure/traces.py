"""Queries that find and change what stored prompts show."""

from collections.abc import Callable, Collection

import msgspec
from msgspec.structs import replace

from scrubjay.domain.messages import Text
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.text import to_json
from scrubjay.store.messages import MESSAGES
from scrubjay.store.prompts import head_of
from scrubjay.store.sql import Store, Tx


async def agents_shown(store: Store, texts: Collection[str]) -> set[str]:
    """The agents with a stored system message or tool list that has one of the texts in a string."""
    if not texts:
        return set()
    if store.dialect == "sqlite":
        test = "json_each(?) WHERE instr(h.data, value)"
    else:
        test = "json_array_elements_text(CAST(CAST(? AS TEXT) AS json)) AS value WHERE strpos(h.data, value) > 0"
    rows = await store.slow_rows(
        "SELECT a.id FROM agents a WHERE a.project = ? AND EXISTS"
        f" (SELECT 1 FROM prompt_heads h WHERE h.agent_id = a.id AND EXISTS (SELECT 1 FROM {test}))",
        *(store.project, to_json([to_json(text)[1:-1] for text in texts])),
    )
    return {id for (id,) in rows}


async def digests(store: Store, agent_id: str) -> list[str]:
    return [digest for (digest,) in await store.rows("SELECT digest FROM prompt_heads WHERE agent_id = ?", agent_id)]


async def rewrite_head(
    store: Store, agent_id: str, digest: str, change: Callable[[str], str], tool: Callable[[ToolSpec], ToolSpec]
) -> None:
    def changed(head: tuple[str, list[ToolSpec]]) -> tuple[str, list[ToolSpec]]:
        return change(head[0]), list(map(tool, head[1]))

    async def work(tx: Tx) -> None:
        key = "WHERE agent_id = ? AND digest = ?"
        await tx.rows(f"SELECT 1 FROM prompt_heads {key}{tx.for_update}", agent_id, digest)
        if head := await head_of(tx, agent_id, digest):
            await tx.rows(f"UPDATE prompt_heads SET data = ? {key}", to_json(changed(head)), agent_id, digest)

    if (head := await head_of(store, agent_id, digest)) and changed(head) != head:
        await store.write(work)


async def rewrite_notes(store: Store, agent_id: str, change: Callable[[str], str]) -> None:
    """Also the system messages that are listed. A view that would change is dropped, to be rendered afresh."""
    query = "SELECT data FROM messages WHERE agent_id = ? AND origin IN ('note', 'prompt')"
    notes = [MESSAGES.load(store, row) for row in await store.slow_rows(query, agent_id)]
    ids = [note.id for note in notes if any(isinstance(p, Text) and change(p.text) != p.text for p in note.parts)]
    views = await store.slow_rows("SELECT conversation_id, data FROM memory_views WHERE agent_id = ?", agent_id)
    stale = [(id, agent_id) for id, data in views if change(text := msgspec.json.decode(data)["text"]) != text]

    async def work(tx: Tx) -> None:
        for id in ids:
            for note in await MESSAGES.select(tx, "id = ?", id, tail=tx.for_update):
                parts = (replace(p, text=change(p.text)) if isinstance(p, Text) else p for p in note.parts)
                await MESSAGES.update(tx, replace(note, parts=tuple(parts)))
        await tx.many("DELETE FROM memory_views WHERE conversation_id = ? AND agent_id = ?", stale)

    if ids or stale:
        await store.write(work)
