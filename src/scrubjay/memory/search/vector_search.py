"""The vector half of a search, and the work of keeping vectors up to date."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from scrubjay.domain.search import Partition, Query
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.embedding import embed_batch
from scrubjay.memory.search.indexer import LOCAL
from scrubjay.store.search import partitions
from scrubjay.store.search import vectors as search_vectors
from scrubjay.store.sql import Store

if TYPE_CHECKING:
    from scrubjay.memory.search.matrix import Matrices

log = logging.getLogger(__name__)

_NEAREST = 100  # the last of these stands for the background; twice as many for messages, which lend each other score
_FEW = 64  # unembedded entries that a query may wait for


def _scaled(similarities: dict[int, float]) -> dict[int, float]:
    """From 0 to 1. Models differ in how similar they find unrelated texts."""
    high, low = max(similarities.values(), default=0), min(similarities.values(), default=0)
    spread = max(high - low, 0.1)  # so that the best of a few near-equals doesn't pass for a find
    return {seq: (similarity - low) / spread for seq, similarity in similarities.items()}


class VectorSearch:
    def __init__(self, store: Store, embedders: Embedders) -> None:
        self._store, self.embedders = store, embedders
        self._matrices: Matrices | None = None
        self._batches: dict[int, asyncio.Task[bool]] = {}
        self._wanted: set[int] = set()  # scopes to finish, however little they lack: those searched, or begun
        self.storable = False

    async def start(self) -> None:
        self.storable = await search_vectors.prepare(self._store)
        if not self.storable:
            log.warning("Search uses full text only: the pgvector extension is not installed in this database.")
        elif self.embedders.local_on:
            for scope in await partitions.outdated(self._store, self.embedders.name(LOCAL)):
                await self._restart(scope)

    def expects(self, scope: Partition) -> bool:
        """Whether the scope's missing vectors are on their way."""
        return self.storable and not self.embedders.problem(scope.model)

    async def embed_some(self) -> bool:
        """One batch for each of a few lagging scopes. Whether that got anywhere."""
        if not self.storable:
            return False
        embedders = self.embedders
        scopes = await partitions.lagging(
            self._store, local=embedders.local_on, without=[*embedders.resting(), *embedders.slow()], limit=4
        )
        if wanted := [self._wanted.pop() for _ in range(min(len(self._wanted), 4))]:
            scopes += [each for each in await partitions.by_seqs(self._store, wanted) if self._lags(each)]
        self._wanted.update(scope.seq for scope in scopes)
        if not scopes:
            return bool(self._wanted)
        # One slow provider must not hold up the others, or the indexing that shares this loop.
        done, _ = await asyncio.wait({self._batch(scope) for scope in scopes}, timeout=1, return_when="FIRST_COMPLETED")
        return any(task.result() for task in done)

    def _lags(self, scope: Partition) -> bool:
        return scope.embedded < scope.size and self.embedders.ready(scope.model)

    def _batch(self, scope: Partition) -> asyncio.Task[bool]:
        if scope.seq not in self._batches:
            self._batches[scope.seq] = asyncio.create_task(self._embed(scope.seq))
        return self._batches[scope.seq]

    async def _embed(self, seq: int) -> bool:
        try:
            scopes = [scope for scope in await partitions.by_seqs(self._store, [seq]) if self._lags(scope)]
            return bool(scopes) and await embed_batch(self._store, self.embedders, scopes[0])
        except Exception:
            log.exception("Embedding failed and will be tried again")
            return False
        finally:
            del self._batches[seq]

    async def _restart(self, scope: Partition) -> None:
        await self._store.write(lambda tx: partitions.restart(tx, scope))
        self._wanted.add(scope.seq)

    async def similar(self, store: Store, scopes: Sequence[Partition], text: str, query: Query) -> dict[int, float]:
        """The entries nearest in meaning, each from 0 to 1. Empty if no vectors can be had in time."""
        by_model: defaultdict[str, list[Partition]] = defaultdict(list)
        for scope in scopes:
            if self.storable and self.embedders.ready(scope.model) and (scope.embedded or query.fresh):
                by_model[scope.model].append(scope)
        found = await asyncio.gather(*(self._similar(store, each, text, query) for each in by_model.values()))
        return {seq: score for each in found for seq, score in _scaled(each).items()}

    async def _similar(self, store: Store, scopes: list[Partition], text: str, query: Query) -> dict[int, float]:
        model, vectors = scopes[0].model, []
        self._wanted.update(scope.seq for scope in scopes if scope.embedded < scope.size)
        waits = query.fresh and sum(scope.size - scope.embedded for scope in scopes) <= _FEW
        patience = query.patience - self.embedders.kept_waiting(model)
        if patience <= 0 or not (waits or any(scope.embedded for scope in scopes)):
            return {}
        deadline = time.monotonic() + patience
        with suppress(TimeoutError):
            vectors = await asyncio.wait_for(self.embedders.embed(model, [text]), patience)
        if not vectors or not (vector := vectors[0]):
            return {}
        if waits:
            scopes = await self.catch_up(scopes, deadline)
        made_by = f"{self.embedders.name(model)}:{len(vector)}"
        for scope in scopes:
            if scope.embedded and scope.made_by != made_by:
                await self._restart(scope)
        usable = [scope for scope in scopes if scope.embedded and scope.made_by == made_by]
        return await self._nearest(store, usable, vector, query) if usable else {}

    async def catch_up(self, scopes: list[Partition], deadline: float) -> list[Partition]:
        """Embeds what the scopes lack, until a time on the monotonic clock, and reads them again."""
        while (lagging := list(filter(self._lags, scopes))) and (left := deadline - time.monotonic()) > 0:
            done, _ = await asyncio.wait({self._batch(scope) for scope in lagging}, timeout=left)
            fresh = {each.seq: each for each in await partitions.by_seqs(self._store, [s.seq for s in lagging])}
            scopes = [fresh.get(scope.seq, scope) for scope in scopes]
            if not any(task.result() for task in done):
                await asyncio.sleep(0.02)  # another node has the batch
        return scopes

    async def _nearest(
        self, store: Store, scopes: Sequence[Partition], vector: bytes, query: Query
    ) -> dict[int, float]:
        limit = max(_NEAREST * (2 if scopes[0].kind == "messages" else 1), query.limit)
        if store.dialect == "postgres":
            return await search_vectors.nearest(store, scopes, vector, query.only, limit)
        matrices = self._matrices = self._matrices or await asyncio.to_thread(_load_matrices)
        return await matrices.nearest(store, scopes, vector, query.only, limit, query.limit)

    def drop_copies(self) -> None:
        self._matrices = None

    async def close(self) -> None:
        tasks = list(self._batches.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.embedders.close()


def _load_matrices() -> "Matrices":
    from scrubjay.memory.search.matrix import Matrices

    return Matrices()
