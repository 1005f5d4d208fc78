"""Finds passages that say the same or nearly so, merges them, and undoes merges."""

import asyncio
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.errors import Invalid
from scrubjay.domain.merges import Merge, Unmerged, disagree, statement
from scrubjay.domain.records import Json, micros, new_id, now
from scrubjay.memory.archives import add_passages
from scrubjay.memory.search import indexer
from scrubjay.memory.search.terms import is_latin, stem, words
from scrubjay.memory.search.vector_search import VectorSearch
from scrubjay.store import archives as archive_store
from scrubjay.store import merges
from scrubjay.store.archives import PASSAGES
from scrubjay.store.erasure import rewrite
from scrubjay.store.merges import MERGES
from scrubjay.store.paging import Page
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.sql import Store, Tx

MAX_COMPARED = 10_000  # the newest
_SHARED_WORDS = 0.8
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

Pair = tuple[int, int]


def _same_words(texts: Sequence[str]) -> Iterator[Pair]:
    """Two sets that overlap enough must share one of their rarest few words, so only those are looked up."""
    sets = [{stem(word) for word in words(text) if word not in _FILLERS} or {text.strip()} for text in texts]
    counts = Counter(term for terms in sets for term in terms)
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for index, terms in enumerate(sets):
        rarest = sorted(terms, key=lambda term: (counts[term], term))
        rarest = rarest[: len(terms) - math.ceil(_SHARED_WORDS * len(terms) - 1e-9) + 1]
        for other in {other for term in rarest for other in holders[term][:_MAX_CANDIDATES]}:
            if len(terms & sets[other]) >= _SHARED_WORDS * len(terms | sets[other]):
                yield other, index
        for term in rarest:
            holders[term].append(index)


def _same_meaning(vectors: dict[int, bytes], similarity: float) -> Iterator[Pair]:
    import numpy as np

    indexes = list(vectors)
    units = np.frombuffer(b"".join(vectors.values()), np.int8).reshape(len(indexes), -1).astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    for start in range(0, len(units), 500):
        for row, alike in enumerate(units[start : start + 500] @ units[: start + 500].T >= similarity, start):
            yield from ((indexes[other], indexes[row]) for other in np.flatnonzero(alike[:row])[:_MAX_CANDIDATES])


def _facts(text: str) -> tuple[list[str], bool]:
    """What makes two memories differ, however alike they read."""
    return sorted(_DETAIL.findall(text.lower())), _NEGATION.search(text) is not None


def _group(passages: Sequence[Passage], vectors: dict[int, bytes], similarity: float) -> list[list[Passage]]:
    """Each passage joins the first that it is like, so a chain of small steps never makes one group."""
    texts = [passage.text for passage in passages]
    facts = [(_facts(passage.text), passage.private) for passage in passages]
    groups: dict[int, list[Passage]] = {}
    joined: set[int] = set()
    for first, other in sorted({*_same_words(texts), *(_same_meaning(vectors, similarity) if vectors else ())}):
        if first not in joined and other not in joined and facts[first] == facts[other]:
            joined.add(other)
            groups.setdefault(first, [passages[first]]).append(passages[other])
    return list(groups.values())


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


async def find_same(store: Store, archive_id: str) -> list[list[Passage]]:
    """In each group the oldest passage comes first, as the one to keep."""
    passages = await archive_store.page_passages(store, archive_id, Page(limit=MAX_COMPARED))
    return await asyncio.to_thread(group_same, passages[::-1])


async def find_similar(
    store: Store, vector_search: VectorSearch, archive_id: str, similarity: float
) -> list[list[Passage]]:
    """In each group the longest passage comes first. They may differ in meaning, so someone has to read them."""
    passages = await archive_store.page_passages(store, archive_id, Page(limit=MAX_COMPARED))
    passages.sort(key=lambda passage: -len(passage.text))
    partitions = await partition_store.find(store, "archive", [archive_id])
    vectors: dict[int, bytes] = {}
    if partitions and vector_search.storable:
        [partition] = await vector_search.catch_up(partitions, time.monotonic() + 10)
        stored = await vector_store.of_passages(store, partition, [passage.id for passage in passages])
        english = partition.model == indexer.LOCAL and vector_search.embedders.local_is_english
        for index, passage in enumerate(passages):
            if passage.id in stored and (not english or is_latin(passage.text)):
                vectors[index] = stored[passage.id]
    return await asyncio.to_thread(_group, passages, vectors, similarity)


async def merge(tx: Tx, archive: Archive, ids: Sequence[str], text: str | None = None) -> Passage:
    """Keeps the first passage, with the tags and metadata of all. With a new `text`, a new passage replaces them."""
    locked = {id: await merges.lock_listed(tx, archive.id, id) for id in sorted(set(ids))}
    passages = [locked[id] for id in dict.fromkeys(ids)]
    if len(passages) < 2:
        raise Invalid("Name at least two passages to merge.")
    first = passages[0]
    if any(passage.private != first.private for passage in passages):
        raise Invalid(
            "What an agent saved for its owner can't be merged with the knowledge base, which all users read."
        )
    tags = tuple(dict.fromkeys(tag for passage in passages for tag in passage.tags))
    metadata = {key: value for passage in reversed(passages) for key, value in passage.metadata.items()}
    kept = replace(first, tags=tags, metadata=metadata, updated_at=now())
    if text is None or text == first.text:
        before = Unmerged(first.tags, first.metadata, first.updated_at)
        await archive_store.update_passage(tx, kept)
    else:
        before, earliest = None, min((passage.created_at for passage in passages), key=micros)
        [kept] = await add_passages(tx, archive, [replace(kept, id=new_id("passage"), text=text, created_at=earliest)])
    hidden = tuple(passage.id for passage in passages if passage.id != kept.id)
    for id in hidden:
        await rewrite.unindex(tx, "passages", id)
    await merges.hide(tx, hidden, kept.id)
    record = Merge(id=new_id("merge"), archive_id=archive.id, passage_id=kept.id, merged_ids=hidden, before=before)
    await MERGES.insert(tx, record)
    return kept


async def unmerge(tx: Tx, archive: Archive, passage_id: str) -> list[Passage]:
    """Undoes the newest merge into the passage. Returns its passages as they were, less any deleted since."""
    kept = await merges.lock_listed(tx, archive.id, passage_id)
    if (record := await merges.newest(tx, kept.id)) is None:
        raise Invalid(f"There is no merge into {kept.id} to undo.")
    back, documents = [], []
    for id in record.merged_ids:
        if (seq := await merges.reveal(tx, id)) is not None:
            back.append(passage := await PASSAGES.get(tx, id))
            documents.append(indexer.passage_document(seq, passage))
    if not (back or record.before):
        raise Invalid(f"The passages that {kept.id} replaced have all been deleted.")
    if documents:
        await indexer.index(tx, "archive", archive.id, archive.embedding, documents)
    await MERGES.delete(tx, record.id)
    if (before := record.before) is None:
        await rewrite.unindex(tx, "passages", kept.id)
        await PASSAGES.delete(tx, kept.id)
        return back
    kept = replace(kept, tags=before.tags, metadata=before.metadata, updated_at=before.updated_at)
    await archive_store.update_passage(tx, kept)
    return [kept, *back]
