"""Gives a scope's entries their vectors, a batch at a time. Progress is in the store, so a crash loses one batch."""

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
from scrubjay.store.search import entries as search_entries
from scrubjay.store.search import partitions
from scrubjay.store.search import vectors as search_vectors
from scrubjay.store.sql import Store, Tx
from scrubjay.store.tools import TOOLS

_LOCAL_BATCH = 16  # a query's own vector may have to wait for one batch
_REMOTE_BATCH = 64
_LEASE = timedelta(seconds=20)


def tool_text(tool: Tool) -> str:
    parameters = tool.parameters.get("properties")
    return " ".join(
        [tool.name.replace("_", " "), tool.description, *(parameters if isinstance(parameters, dict) else ())]
    )


async def _texts(store: Store, scope: Partition, sources: Sequence[int]) -> dict[int, str]:
    if scope.kind == "tools":
        return {seq: tool_text(tool) for seq, tool in (await search_entries.sources(store, TOOLS, sources)).items()}
    if scope.kind != "messages":
        return {seq: each.text for seq, each in (await search_entries.sources(store, PASSAGES, sources)).items()}
    texts = {seq: spoken_text(each) for seq, each in (await search_entries.sources(store, MESSAGES, sources)).items()}
    # A name in front of every other message would swamp what they say. Ranking matches speakers by itself.
    parts = {seq: split_speaker(text) for seq, text in texts.items()}
    speakers = await known_speakers(store, [scope], [word for name, _ in parts.values() for word in words(name)])
    return texts | {seq: rest for seq, (name, rest) in parts.items() if rest.strip() and speakers & {*words(name)}}


async def embed_batch(store: Store, embedders: Embedders, scope: Partition) -> bool:
    """Whether it got anywhere."""
    store = store.within(scope.project)
    if store.dialect == "postgres" and not await store.write(lambda tx: partitions.lease(tx, scope, now() + _LEASE)):
        return False
    entries = await search_vectors.unembedded(store, scope, _LOCAL_BATCH if scope.model == LOCAL else _REMOTE_BATCH)
    texts = await _texts(store, scope, [source for _, _, source in entries])
    wanted = {seq: texts[source] for seq, _, source in entries if texts.get(source, "").strip()}
    vectors = await embedders.embed(scope.model, list(wanted.values())) if wanted else []
    failed = len(vectors) != len(wanted)
    size = max((len(vector) for vector in vectors if vector), default=0)
    made_by = f"{embedders.name(scope.model)}:{size}" if size else scope.made_by

    async def save(tx: Tx) -> None:
        if failed:
            await partitions.advance(tx, scope, scope.embedded, scope.made_by)
        elif scope.embedded and made_by != scope.made_by:
            await partitions.restart(tx, scope)
        elif await partitions.advance(tx, scope, entries[-1][1] if entries else scope.size, made_by):
            await search_vectors.put(tx, list(zip(wanted, vectors, strict=True)))

    await store.write(save)
    return not failed
