"""Finds passages that say the same, or nearly so."""

import asyncio
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import chain, pairwise, takewhile
from operator import or_
from threading import Event
from typing import TypeVar

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.merges import disagree, statement
from scrubjay.domain.pacing import Pace
from scrubjay.domain.records import Json
from scrubjay.memory.search import indexer
from scrubjay.memory.search.terms import is_latin, stem, words
from scrubjay.memory.search.vector_search import VectorSearch
from scrubjay.store import archives as archive_store
from scrubjay.store.pacing import PacedStore
from scrubjay.store.paging import Page
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.sql import Store

MAX_COMPARED = 10_000  # the newest
_READ_AT_ONCE = 500
_SHARED_WORDS = 0.8
_SIGNATURE_BITS = 1024
_MAX_CANDIDATES = 50  # earlier passages that each one is compared with, for each of its rare words
# Fewer than a search leaves out: "from" and "to", or "he" and "she", tell two memories apart.
_FILLERS = {"a", "an", "the", "is", "are", "am", "s", "and", "of", "that", "also", "just", "very"}
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|without)\b|n['’]t\b", re.IGNORECASE)
# What hardly moves a vector: a number, a currency, the sign of C++ or A-, a small opposite, a day or a month.
_DETAIL = re.compile(
    r"(?:(?<!\w)[-−])?\d+(?:[-.,:/]\d+)*|[$£¥€₹]|(?<=\w)[-+#]+(?!\w)|\b(?:before|after|off|under)\b|(?<![a-z])pm\b"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|\b(?:january|february|march|april|may|june|july|august|september|october|november|december)\b"
)

T = TypeVar("T")
Pair = tuple[int, int]


def _signature(terms: Iterable[str]) -> int:
    """Two sets differ in at least as many terms as their signatures do in bits."""
    return reduce(or_, (1 << hash(term) % _SIGNATURE_BITS for term in terms))


def _same_words(texts: Sequence[str], stopped: Event) -> Iterator[Pair]:
    """Two sets that overlap enough must share one of their rarest few words, so only those are looked up.

    Where even those words are common, their lists of candidates fill up. Pairs of them are rarer, so they count too.
    """
    sets = [
        {stem(word) for word in words(text) if word not in _FILLERS} or {text.strip()}
        for text in _until(stopped, texts)
    ]
    counts = Counter(term for terms in sets for term in terms)
    holders: defaultdict[Hashable, list[int]] = defaultdict(list)
    signatures: list[int] = []
    for index, terms in _until(stopped, enumerate(sets)):
        rarest = sorted(terms, key=lambda term: (counts[term], term))
        rarest = rarest[: len(terms) - math.ceil(_SHARED_WORDS * len(terms) - 1e-9) + 1]
        keys: list[Hashable] = [*rarest, *pairwise(rarest)]
        signatures.append(own := _signature(terms))
        max_distance = len(terms) * (1 / _SHARED_WORDS - 1) + 1e-6
        for other in set().union(*(holders[key] for key in keys)):
            if (own ^ signatures[other]).bit_count() <= max_distance:
                shared = len(terms & sets[other])
                if shared >= _SHARED_WORDS * (len(terms) + len(sets[other]) - shared):
                    yield other, index
        for key in keys:
            if len(holders[key]) < _MAX_CANDIDATES:
                holders[key].append(index)


def _same_meaning(vectors: dict[int, bytes], similarity: float, stopped: Event) -> Iterator[Pair]:
    import numpy as np

    indexes = list(vectors)
    units = np.frombuffer(b"".join(vectors.values()), np.int8).reshape(len(indexes), -1).astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    for start in _until(stopped, range(0, len(units), 500)):
        for row, alike in enumerate(units[start : start + 500] @ units[: start + 500].T >= similarity, start):
            yield from ((indexes[other], indexes[row]) for other in np.flatnonzero(alike[:row])[:_MAX_CANDIDATES])


def _until(stopped: Event, items: Iterable[T]) -> Iterator[T]:
    return takewhile(lambda _: not stopped.is_set(), items)


def _details(text: str) -> tuple[list[str], bool]:
    """What makes two memories differ, however alike they read."""
    return sorted(_DETAIL.findall(text.lower())), _NEGATION.search(text) is not None


def group_similar(
    passages: Sequence[Passage], vectors: dict[int, bytes], similarity: float, stopped: Event
) -> list[list[Passage]]:
    """Each passage joins the first that it is like, so a chain of small steps never makes one group.

    Once `stopped` is set, it returns soon, with only part of the groups.
    """
    later: defaultdict[int, set[int]] = defaultdict(set)
    by_meaning = _same_meaning(vectors, similarity, stopped) if vectors else ()
    for first, other in chain(_same_words([passage.text for passage in passages], stopped), by_meaning):
        later[first].add(other)
    details = cache(lambda index: (_details(passages[index].text), passages[index].private))
    groups, joined = [], set[int]()
    for first in _until(stopped, sorted(later)):
        if first not in joined and (
            alike := [i for i in sorted(later[first] - joined) if details(i) == details(first)]
        ):
            joined.update(alike)
            groups.append([passages[index] for index in (first, *alike)])
    return groups


def group_same(passages: Sequence[Passage]) -> list[list[Passage]]:
    """Groups that lose nothing by a merge: their passages say the same, and agree in metadata."""
    groups: dict[Hashable, tuple[Json, list[Passage]]] = {}
    for passage in passages:
        key = statement(passage)
        if key in groups and disagree(groups[key][0], passage.metadata):
            key = key, repr(sorted(passage.metadata.items()))
        metadata, group = groups.setdefault(key, ({}, []))
        metadata |= passage.metadata
        group.append(passage)
    return [group for _, group in groups.values() if len(group) > 1]


async def _newest(store: Store, archive_id: str) -> list[Passage]:
    paced, page, found = PacedStore(store), Page(limit=_READ_AT_ONCE), list[Passage]()
    while len(found) < MAX_COMPARED and (more := await archive_store.page_passages(paced, archive_id, page)):
        found += more
        page = replace(page, after=more[-1].id)
    return found[:MAX_COMPARED]


async def find_same(store: Store, archive_id: str) -> list[list[Passage]]:
    """In each group the oldest passage comes first, as the one to keep."""
    passages = await _newest(store, archive_id)
    return await asyncio.to_thread(group_same, passages[::-1])


async def find_similar(
    store: Store, vector_search: VectorSearch, archive_id: str, similarity: float
) -> list[list[Passage]]:
    """In each group the longest passage comes first. They may differ in meaning, so someone has to read them."""
    passages = await _newest(store, archive_id)
    passages.sort(key=lambda passage: -len(passage.text))
    partitions = await partition_store.find(store, "archive", [archive_id])
    vectors: dict[int, bytes] = {}
    if partitions and vector_search.storable:
        [partition] = await vector_search.catch_up(partitions, time.monotonic() + 10)
        stored = await vector_store.of_passages(store, partition, [passage.id for passage in passages])
        english = partition.model == indexer.LOCAL and vector_search.embedders.local_is_english
        pace = Pace()
        for index, passage in enumerate(passages):
            await pace()
            if passage.id in stored and (not english or is_latin(passage.text)):
                vectors[index] = stored[passage.id]
    stopped = Event()
    try:
        return await asyncio.to_thread(group_similar, passages, vectors, similarity, stopped)
    finally:
        stopped.set()  # cancelling the task doesn't stop its thread
