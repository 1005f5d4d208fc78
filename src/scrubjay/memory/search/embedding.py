"""Embeds a partition's entries, a batch at a time. Progress is in the store, so a crash loses one batch."""

from collections.abc import Sequence
from datetime import timedelta

from scrubjay.domain.messages import spoken_text
from scrubjay.domain.records import now
from scrubjay.domain.search import Partition
from scrubjay.domain.tools import Tool
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.indexer import LOCAL
from scrubjay.memory.search.lexical import known_speakers
from scrubjay.memory.search.terms import split_speaker, words
from scrubjay.store.archives import PASSAGES
from scrubjay.store.messages import MESSAGES
from scrubjay.store.search import entries as entry_store
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.sql import Store, Tx
from scrubjay.store.tools import TOOLS

_LOCAL_BATCH = 16  # a query's own vector may have to wait for one batch
_REMOTE_BATCH = 64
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
    texts = {seq: spoken_text(each) for seq, each in (await entry_store.sources(store, MESSAGES, sources)).items()}
    # A name in front of every other message would swamp what they say. Ranking matches speakers by itself.
    parts = {seq: split_speaker(text) for seq, text in texts.items()}
    speakers = await known_speakers(store, [partition], [word for name, _ in parts.values() for word in words(name)])
    return texts | {seq: rest for seq, (name, rest) in parts.items() if rest.strip() and speakers & {*words(name)}}


async def embed_batch(store: Store, embedders: Embedders, partition: Partition) -> bool:
    """Whether it got anywhere."""
    store = store.within(partition.project)
    shared = store.dialect == "postgres"
    if shared and not await store.write(lambda tx: partition_store.lease(tx, partition, now() + _LEASE)):
        return False
    limit = _LOCAL_BATCH if partition.model == LOCAL else _REMOTE_BATCH
    entries = await vector_store.unembedded(store, partition, limit)
    texts = await _texts(store, partition, [source for _, _, source in entries])
    wanted = {seq: texts[source] for seq, _, source in entries if texts.get(source, "").strip()}
    vectors = await embedders.embed(partition.model, list(wanted.values())) if wanted else []
    failed = len(vectors) != len(wanted)
    size = max((len(vector) for vector in vectors if vector), default=0)
    made_by = f"{embedders.name(partition.model)}:{size}" if size else partition.made_by

    async def save(tx: Tx) -> None:
        if failed:
            await partition_store.advance(tx, partition, partition.embedded, partition.made_by)
        elif partition.embedded and made_by != partition.made_by:
            await partition_store.restart(tx, partition)
        elif await partition_store.advance(tx, partition, entries[-1][1] if entries else partition.size, made_by):
            await vector_store.put(tx, list(zip(wanted, vectors, strict=True)))

    await store.write(save)
    return not failed
