"""The vector half of a search, and the work of keeping vectors up to date."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from scrubjay.domain.errors import Unavailable
from scrubjay.domain.search import Filter, Nearest, Partition, Query
from scrubjay.domain.spending import current_charges
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.embedding import embed_batch
from scrubjay.memory.search.indexer import LOCAL
from scrubjay.memory.search.metering import metered_for
from scrubjay.memory.search.similarity import Similarity
from scrubjay.memory.search.texts import TextRanker
from scrubjay.store.search import nearest as nearest_store
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.sql import SharedDatabase, Store

if TYPE_CHECKING:
    from scrubjay.memory.search.matrix import Matrices

log = logging.getLogger(__name__)

_NEAREST = 100  # the last of these stands for the background; twice as many for messages, which lend each other score
_INDEX_EVERY_SECONDS = 60.0
_MAX_AWAITED = 64  # unembedded entries that a query may wait for


class VectorSearch:
    def __init__(self, store: Store, embedders: Embedders) -> None:
        self._store, self.embedders = store, embedders
        self.texts = TextRanker(embedders)
        self._matrices: Matrices | None = None
        self._batches: dict[int, asyncio.Task[bool]] = {}
        self._wanted: set[int] = set()  # partitions to finish, however little they lack: those searched, or begun
        self._indexing: list[asyncio.Task[None]] = []
        self.storable = False

    async def start(self) -> None:
        self.storable = await vector_store.prepare(self._store)
        if not self.storable:
            log.warning("Search uses full text only: the pgvector extension is not installed in this database.")
        elif self.embedders.local_on:
            for partition in await partition_store.outdated(self._store, self.embedders.name(LOCAL)):
                await self._restart(partition)
        if self.storable and (shared := self._store.shared):
            self._indexing.append(asyncio.create_task(_keep_indexed(shared)))

    def expects(self, partition: Partition) -> bool:
        """Whether the partition's missing vectors are on their way."""
        return self.storable and not self.embedders.problem(partition.model)

    async def embed_some(self) -> bool:
        """One batch for each of a few lagging partitions. Whether that got anywhere."""
        if not self.storable:
            return False
        embedders = self.embedders
        partitions = await partition_store.lagging(
            self._store, local=embedders.local_on, without=[*embedders.backing_off(), *embedders.slow()], limit=4
        )
        if wanted := [self._wanted.pop() for _ in range(min(len(self._wanted), 4))]:
            partitions += [each for each in await partition_store.by_seqs(self._store, wanted) if self._lags(each)]
        self._wanted.update(partition.seq for partition in partitions)
        if not partitions:
            return bool(self._wanted)
        # One slow provider must not hold up the others, or the indexing that shares this loop.
        done, _ = await asyncio.wait(set(map(self._batch, partitions)), timeout=1, return_when="FIRST_COMPLETED")
        return any(task.result() for task in done)

    def _lags(self, partition: Partition) -> bool:
        return partition.embedded < partition.size and self.embedders.ready(partition.model)

    def _batch(self, partition: Partition) -> asyncio.Task[bool]:
        if partition.seq not in self._batches:
            self._batches[partition.seq] = asyncio.create_task(self._embed(partition.seq))
        return self._batches[partition.seq]

    async def _embed(self, seq: int) -> bool:
        try:
            partitions = list(filter(self._lags, await partition_store.by_seqs(self._store, [seq])))
            return bool(partitions) and await embed_batch(self._store, self.embedders, partitions[0])
        except Exception:
            log.exception("Embedding failed and will be tried again")
            return False
        finally:
            del self._batches[seq]

    async def _restart(self, partition: Partition) -> None:
        await self._store.write(lambda tx: partition_store.restart(tx, partition))
        self._wanted.add(partition.seq)

    async def similar(
        self, store: Store, partitions: Sequence[Partition], text: str, query: Query, favoured: Filter | None
    ) -> dict[int, Similarity]:
        """The entries nearest in meaning, and the nearest of the favoured. Empty if no vectors can be had in time."""
        by_model: defaultdict[str, list[Partition]] = defaultdict(list)
        for each in partitions:
            if self.storable and self.embedders.serves(each.model, text, query.mode) and (each.embedded or query.fresh):
                by_model[each.model].append(each)
        found = await asyncio.gather(*(self._similar(store, each, text, query, favoured) for each in by_model.values()))
        return {seq: similarity for each in found for seq, similarity in each.items()}

    async def _similar(
        self, store: Store, partitions: list[Partition], text: str, query: Query, favoured: Filter | None
    ) -> dict[int, Similarity]:
        model = partitions[0].model
        self._wanted.update(partition.seq for partition in partitions if partition.embedded < partition.size)
        waits = query.fresh and sum(partition.size - partition.embedded for partition in partitions) <= _MAX_AWAITED
        if not (waits or any(partition.embedded for partition in partitions)):
            return {}
        deadline = time.monotonic() + query.timeout - self.embedders.oldest_call_seconds(model)
        in_turn = current_charges.get() is not None  # which pays for its own calls
        async with nullcontext() if in_turn else metered_for(store, partitions[0]):
            answer = await self.embedders.embed_query(model, text, query.timeout)
        if not answer:
            return {}
        vector, calibration = answer
        if waits:
            partitions = await self.catch_up(partitions, deadline)
        made_by = f"{self.embedders.name(model)}:{len(vector)}"
        for partition in partitions:
            if partition.embedded and partition.made_by != made_by:
                await self._restart(partition)
        usable = [partition for partition in partitions if partition.embedded and partition.made_by == made_by]
        if not usable:
            return {}
        nearest = await self._nearest(store, usable, vector, query.only, query.limit)
        more = await self._nearest(store, usable, vector, favoured, query.limit) if favoured else {}
        return calibration.similarities(vector, more | nearest, nearest)

    async def catch_up(self, partitions: list[Partition], deadline: float) -> list[Partition]:
        """Embeds what the partitions lack, until a time on the monotonic clock, and reads them again."""
        while (lagging := list(filter(self._lags, partitions))) and (left := deadline - time.monotonic()) > 0:
            done, _ = await asyncio.wait({self._batch(partition) for partition in lagging}, timeout=left)
            fresh = {each.seq: each for each in await partition_store.by_seqs(self._store, [p.seq for p in lagging])}
            partitions = [fresh.get(partition.seq, partition) for partition in partitions]
            if not any(task.result() for task in done):
                await asyncio.sleep(0.02)  # another node has the batch
        return partitions

    async def _nearest(
        self, store: Store, partitions: Sequence[Partition], vector: bytes, only: Filter, enough: int
    ) -> dict[int, Nearest]:
        limit = max(_NEAREST * (2 if partitions[0].kind == "messages" else 1), enough)
        if shared := store.shared:
            return await nearest_store.nearest(shared, partitions, vector, only, limit)
        matrices = self._matrices = self._matrices or await asyncio.to_thread(_load_matrices)
        return await matrices.nearest(store, partitions, vector, only, limit, enough)

    def drop_copies(self) -> None:
        self._matrices = None
        self.texts.clear()

    async def close(self) -> None:
        tasks = [*self._batches.values(), *self._indexing]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.texts.close()
        await self.embedders.close()


async def _keep_indexed(db: SharedDatabase) -> None:
    while True:
        try:
            await nearest_store.update_indexes(db)
        except Unavailable as error:
            log.warning("Vectors are searched without an index for now: %s", error)
        except Exception:
            log.exception("Indexing vectors failed and will be tried again")
        await asyncio.sleep(_INDEX_EVERY_SECONDS)


def _load_matrices() -> "Matrices":
    from scrubjay.memory.search.matrix import Matrices

    return Matrices()
