"""Nearest-neighbour search over a SQLite store's vectors, from a copy in memory that can be dropped at any moment.

A full block is searched by the sign bits of its centred vectors first, and only the closest few are scored exactly.
This module imports numpy, so it is itself imported at the first search that needs it.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrubjay.domain.search import Filter, Nearest, Partition
from scrubjay.store.search import entries
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.search.vectors import CHUNK_BITS, CHUNKS_PER_HIT
from scrubjay.store.sql import Store

BLOCK = 16_384  # vectors in a block
_EXACT = 2048  # with no more vectors than this to choose from, all are scored
_SHORTLIST = 200  # of a block
_WIDE, _ENOUGH = 600, 30
_BUDGET = 768 << 20  # bytes; the partitions searched longest ago are dropped first

Array = NDArray[Any]


def _numbers(text: str) -> Array:
    return np.fromstring(text, dtype=np.int64, sep=",") if text else np.empty(0, np.int64)


def _signs(vectors: Array) -> Array:
    """64 dimensions to a row, and a vector to a column, so that each pass reads memory in order."""
    bits = np.packbits(vectors > 0, axis=1)
    if spare := -bits.shape[1] % 8:
        bits = np.pad(bits, ((0, 0), (0, spare)))
    return np.ascontiguousarray(bits.view(np.uint64).T)


class _Block:
    def __init__(self, keys: Array, vectors: Array) -> None:
        self.keys, self.seqs, self.vectors = keys, keys >> CHUNK_BITS, vectors
        self.chunks_each = min(len(keys) / (1 + np.count_nonzero(np.diff(self.seqs))), CHUNKS_PER_HIT)
        self.live: Array | None = None  # set once an entry is known to be deleted
        units = vectors.astype(np.float32)
        self.scale = 1 / np.sqrt(np.einsum("ij,ij->i", units, units))
        if len(keys) > _EXACT:
            units *= self.scale[:, None]
            self.centre = units.mean(axis=0)
            units -= self.centre
            self.signs = _signs(units)

    def search(self, query: Array, allowed: Array | None, shortlist: int) -> tuple[Array, Array]:
        mask, shortlist = self.live, int(shortlist * self.chunks_each)
        if allowed is not None:
            mask = np.isin(self.seqs, allowed) if mask is None else mask & np.isin(self.seqs, allowed)
        rows = np.arange(len(self.seqs)) if mask is None else np.flatnonzero(mask)
        if len(rows) > max(_EXACT, shortlist):
            distances = np.bitwise_count(self.signs ^ _signs((query - self.centre)[None])).sum(axis=0, dtype=np.uint16)
            rows = rows[np.argpartition(distances if mask is None else distances[rows], shortlist)[:shortlist]]
        # vecdot, unlike @, starts no threads that spin beside the server.
        return self.keys[rows], np.vecdot(self.vectors[rows].astype(np.float32), query) * self.scale[rows]


@dataclass(slots=True)
class _Copy:
    generation: int
    through: int = 0  # the last position loaded
    blocks: list[_Block] = field(default_factory=list)


def _best(blocks: Sequence[_Block], vector: bytes, allowed: str | None, limit: int) -> dict[int, Nearest]:
    query = np.frombuffer(vector, np.int8).astype(np.float32)
    query /= np.linalg.norm(query)
    chosen = None if allowed is None else np.sort(_numbers(allowed))
    shortlist = max(_SHORTLIST, min(limit, 3 * limit // len(blocks)))
    found = []
    for block in blocks:
        edges = block.seqs[0], block.seqs[-1] + 1
        within = None if chosen is None else chosen[slice(*np.searchsorted(chosen, edges))]
        found.append(block.search(query, within, shortlist))
    keys, cosines = (np.concatenate(each) for each in zip(*found, strict=True))
    order = np.argsort(-cosines)
    _, first_of_each = np.unique(keys[order] >> CHUNK_BITS, return_index=True)
    top = order[np.sort(first_of_each)[:limit]]
    seqs, chunks = np.divmod(keys[top], 1 << CHUNK_BITS)
    return dict(zip(seqs.tolist(), map(Nearest, cosines[top].tolist(), chunks.tolist()), strict=True))


class Matrices:
    def __init__(self) -> None:
        self._copies: OrderedDict[int, _Copy] = OrderedDict()
        self._loading = asyncio.Lock()

    async def nearest(
        self, store: Store, partitions: Sequence[Partition], vector: bytes, only: Filter, limit: int, enough: int
    ) -> dict[int, Nearest]:
        """The nearest entries: up to `limit`, and at least `enough` if there are that many."""
        if entries.has_conditions(only) and sum(partition.embedded for partition in partitions) > _EXACT:
            # Listing all that a filter lets through is slow, and needless if it lets enough of the nearest through.
            wide = await self._nearest(store, partitions, vector, None, max(_WIDE, limit))
            if len(passing := await entries.filtered(store, wide, only)) >= min(limit, max(enough, _ENOUGH)):
                return {seq: wide[seq] for seq in sorted(passing, key=wide.__getitem__)[-limit:]}
        allowed = await vector_store.allowed(store, partitions, only)
        return await self._nearest(store, partitions, vector, allowed, limit)

    async def _nearest(
        self, store: Store, partitions: Sequence[Partition], vector: bytes, allowed: str | None, limit: int
    ) -> dict[int, Nearest]:
        found: dict[int, Nearest] = {}
        for attempt in range(3):
            blocks = [block for partition in partitions for block in await self._blocks(store, partition, len(vector))]
            if not blocks:
                return {}
            found = await asyncio.to_thread(_best, blocks, vector, allowed, limit)
            if not (deleted := found.keys() - await vector_store.existing(store, found)):
                break
            for seq in deleted:
                del found[seq]
            if attempt:  # many were deleted: reading again is quicker than finding them one search at a time
                for partition in partitions:
                    self._copies.pop(partition.seq, None)
            for block in blocks:
                if (gone := np.isin(block.seqs, list(deleted))).any():
                    block.live = ~gone if block.live is None else block.live & ~gone
        return found

    async def _blocks(self, store: Store, partition: Partition, size: int) -> list[_Block]:
        copy = self._copies.get(partition.seq)
        if copy and copy.generation == partition.generation and copy.through >= partition.embedded:
            self._copies.move_to_end(partition.seq)
            return copy.blocks
        async with self._loading:
            copy = self._copies.pop(partition.seq, None)
            if not copy or copy.generation != partition.generation:
                copy = _Copy(partition.generation)
            self._copies[partition.seq] = copy
            while copy.through < partition.embedded:
                await self._extend(store, partition, copy, size)
            held = sum(block.vectors.nbytes for each in self._copies.values() for block in each.blocks)
            while held > _BUDGET and len(self._copies) > 1:
                held -= sum(block.vectors.nbytes for block in self._copies.popitem(last=False)[1].blocks)
            return copy.blocks

    async def _extend(self, store: Store, partition: Partition, copy: _Copy, size: int) -> None:
        through, text, raw = await vector_store.load(store, partition, copy.through, BLOCK)
        keys = _numbers(text)
        # The sizes differ only if the model changed during the read. Then this copy's generation is over anyway.
        if len(keys) and len(raw) == len(keys) * size:
            vectors = np.frombuffer(raw, np.int8).reshape(-1, size)
            kept = copy.blocks
            # Joining only blocks of like size keeps both their number and the cost of a new vector small.
            while kept and len(kept[-1].keys) <= min(2 * len(keys), BLOCK - len(keys)):
                *kept, last = kept
                keys, vectors = np.concatenate([last.keys, keys]), np.concatenate([last.vectors, vectors])
            copy.blocks = [*kept, await asyncio.to_thread(_Block, keys, vectors)]
        copy.through = through
