"""Embeds a partition's entries, a batch at a time. Progress is in the store, so a crash loses one batch."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from scrubjay.domain.attachments import searched_text
from scrubjay.domain.records import now
from scrubjay.domain.search import Partition
from scrubjay.domain.tools import Tool
from scrubjay.memory.search.chunks import chunks
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.indexer import LOCAL
from scrubjay.memory.search.lexical import known_speakers
from scrubjay.memory.search.metering import metered_for
from scrubjay.memory.search.terms import split_speaker, words
from scrubjay.store.archives import PASSAGES
from scrubjay.store.attachments import with_unshown_text
from scrubjay.store.messages import MESSAGES
from scrubjay.store.search import entries as entry_store
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.sql import Store, Tx, batches
from scrubjay.store.tools import TOOLS

_LOCAL_CALL = 4
_LOCAL_BATCH = 16  # chunks, but a text is never left half done
_REMOTE_BATCH = 64
_MAX_CHUNKS = 1 << vector_store.CHUNK_BITS
_LEASE = timedelta(seconds=20)


def tool_text(tool: Tool) -> str:
    parameters = tool.parameters.get("properties")
    names = parameters if isinstance(parameters, dict) else ()
    return " ".join([tool.name.replace("_", " "), tool.description, *names])


async def _texts(store: Store, partition: Partition, sources: Sequence[int]) -> dict[int, str]:
    if partition.kind == "tools":
        return {seq: tool_text(tool) for seq, tool in (await entry_store.sources(store, TOOLS, sources)).items()}
    if partition.kind != "messages":
        return {seq: each.text for seq, each in (await entry_store.sources(store, PASSAGES, sources)).items()}
    messages = await entry_store.sources(store, MESSAGES, sources)
    texts = {seq: searched_text(await with_unshown_text(store, each)) for seq, each in messages.items()}
    # A name in front of every other message would swamp what they say. Ranking matches speakers by itself.
    parts = {seq: split_speaker(text) for seq, text in texts.items()}
    speakers = await known_speakers(store, [partition], [word for name, _ in parts.values() for word in words(name)])
    return texts | {seq: rest for seq, (name, rest) in parts.items() if rest.strip() and speakers & {*words(name)}}


async def embed_all(embedders: Embedders, model: str, texts: Sequence[str]) -> list[bytes | None]:
    """Fewer vectors than texts if the model fails. Calls are small, since a query's own may have to wait for one."""
    vectors: list[bytes | None] = []
    for some in batches(texts, _LOCAL_CALL if model == LOCAL else _REMOTE_BATCH):
        if not (made := await embedders.embed(model, some)):
            break
        vectors += made
    return vectors


def _first_chunks(texts: Sequence[str], enough: int) -> list[list[str]]:
    """The chunks of as many texts as it takes to have enough."""
    found: list[list[str]] = []
    for text in texts:
        found.append(chunks(text)[:_MAX_CHUNKS])
        if (enough := enough - len(found[-1])) <= 0:
            break
    return found


async def embed_batch(store: Store, embedders: Embedders, partition: Partition) -> bool:
    """Whether it got anywhere."""
    store = store.within(partition.project)
    shared = store.dialect == "postgres"
    if shared and not await store.write(lambda tx: partition_store.lease(tx, partition, now() + _LEASE)):
        return False
    limit = _LOCAL_BATCH if partition.model == LOCAL else _REMOTE_BATCH
    entries = await vector_store.unembedded(store, partition, limit)
    texts = await _texts(store, partition, [source for _, _, source in entries])
    cut = await asyncio.to_thread(_first_chunks, [texts.get(source, "") for _, _, source in entries], limit)
    entries = entries[: len(cut)]
    wanted = [chunk for each in cut for chunk in each if chunk]
    async with metered_for(store, partition):
        vectors = await embed_all(embedders, partition.model, wanted)
    failed = len(vectors) != len(wanted) or len({len(vector) for vector in vectors if vector}) > 1
    size = max((len(vector) for vector in vectors if vector), default=0)
    made_by = f"{embedders.name(partition.model)}:{size}" if size else partition.made_by

    async def save(tx: Tx) -> None:
        if failed:
            await partition_store.advance(tx, partition, partition.embedded, partition.made_by)
        elif partition.embedded and made_by != partition.made_by:
            await partition_store.restart(tx, partition)
        elif await partition_store.advance(tx, partition, entries[-1][1] if entries else partition.size, made_by):
            made = iter(vectors)
            by_entry = zip(entries, ([next(made) if chunk else None for chunk in each] for each in cut), strict=True)
            await vector_store.put(tx, {seq: found for (seq, _, _), found in by_entry})

    await store.write(save)
    return not failed
