"""Answers a query over messages, passages or tools."""

import asyncio
import re
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Record, micros
from scrubjay.domain.scopes import Scope
from scrubjay.domain.search import Document, Entry, Filter, Kind, Partition, Query
from scrubjay.domain.text import clean
from scrubjay.domain.tools import Tool
from scrubjay.memory.search import indexer, lexical, ranking
from scrubjay.memory.search.embedding import tool_text
from scrubjay.memory.search.english import ASKS_WHEN
from scrubjay.memory.search.indexer import LOCAL, Tokens, speaker_term
from scrubjay.memory.search.terms import is_latin, words
from scrubjay.memory.search.vector_search import VectorSearch
from scrubjay.store.archives import PASSAGES
from scrubjay.store.messages import MESSAGES
from scrubjay.store.search import entries as entry_store
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.sql import Store, Tx
from scrubjay.store.table import Table
from scrubjay.store.tools import TOOLS

R = TypeVar("R", bound=Record)
Hits = list[tuple[R, float]]  # best first; a score only compares within one search

_SEEDS = 60  # of each half of a search, for messages, which each bring their neighbours
_SEEDS_ALONE = 100
_NAME = re.compile(r"(\w+)(?:['’]s)?")


class Search:
    """With a blank query, each method gives the newest that pass the filter."""

    def __init__(self, vectors: VectorSearch) -> None:
        self._vectors = vectors

    async def history(self, store: Store, scopes: Sequence[Scope], query: Query) -> Hits[Message]:
        """The messages that the scopes can read, whoever spoke."""
        ids = sorted({id for scope in scopes for id in scope.readable_ids})
        await indexer.catch_up(store, ids)
        return await self._find(store, MESSAGES, "messages", ids, query)

    async def memories(self, store: Store, archive_ids: Sequence[str], query: Query) -> Hits[Passage]:
        return await self._find(store, PASSAGES, "archive", archive_ids, query)

    async def chunks(self, store: Store, folder_ids: Sequence[str], query: Query) -> Hits[Passage]:
        return await self._find(store, PASSAGES, "folder", folder_ids, query)

    async def tools(self, store: Store, among: Sequence[Tool], query: Query) -> Hits[Tool]:
        await _index_tools(store, among)
        only = Filter(tool_ids=tuple(tool.id for tool in among))
        return await self._find(store, TOOLS, "tools", None, replace(query, only=only))

    async def _find(
        self, store: Store, table: Table[R], kind: Kind, owners: Sequence[str] | None, query: Query
    ) -> Hits[R]:
        partitions = [partition for partition in await partition_store.find(store, kind, owners) if partition.size]
        text = clean(query.text[: lexical.MAX_CHARACTERS]).strip()
        if not partitions or query.limit <= 0:
            return []
        if text:
            ranked = await self._rank(store, kind, partitions, text, query)
        else:
            ranked = [(seq, 0.0) for seq in await entry_store.newest(store, kind, partitions, query.only, query.limit)]
        records = await entry_store.sources(store, table, [source for source, _ in ranked])
        return [(records[source], score) for source, score in ranked if source in records]

    async def _rank(
        self, store: Store, kind: Kind, partitions: list[Partition], text: str, query: Query
    ) -> list[tuple[int, float]]:
        with_neighbours = kind == "messages" and query.mode != "vector"
        seeds = max(_SEEDS if with_neighbours else _SEEDS_ALONE, query.limit)
        terms = await lexical.weigh(store, kind, partitions, text)
        similarities, by_words = await asyncio.gather(
            self._similarities(store, partitions, _without(text, terms.speakers), query),
            lexical.candidates(store, kind, partitions, terms, query.only, seeds, query.limit),
        )
        if query.mode == "vector" and similarities:
            terms, by_words = terms._replace(weights={}), []
        nearest = sorted(similarities, key=similarities.__getitem__, reverse=True)[: max(_SEEDS, query.limit)]
        neighbours = ranking.NEIGHBOURS if with_neighbours else 0
        entries = await entry_store.fetch(store, kind, {*by_words, *nearest}, neighbours)
        by_seq = {partition.seq: partition for partition in partitions}
        entries = [entry for entry in entries if entry.partition in by_seq]
        tokens = Tokens(store.project, kind)
        features = ranking.QueryFeatures(
            weights={tokens.hash(term): weight for term, weight in terms.weights.items()},
            total=terms.total,
            speakers=[tokens.hash(speaker_term(word)) for word in terms.speakers],
            similarities=similarities,
            unembedded={e.seq for e in entries if e.position > by_seq[e.partition].embedded} - similarities.keys(),
            mean_length=max(sum(each.words for each in partitions) / sum(each.size for each in partitions), 1),
            asks_when=ASKS_WHEN.match(text) is not None,
            looks_up=terms.complete and not text.endswith(("?", "？", "؟")),
        )
        scores = (ranking.score_with_neighbours if with_neighbours else ranking.score_alone)(entries, features)
        return _best(entries, scores, await entry_store.passing(store, scores, query.only), query.limit)

    async def _similarities(
        self, store: Store, partitions: list[Partition], text: str, query: Query
    ) -> dict[int, float]:
        if query.mode == "fts":
            return {}
        if query.mode == "hybrid" and self._vectors.embedders.local_is_english and not is_latin(text):
            # To an English model all text in another script is alike, so it would add only noise.
            partitions = [partition for partition in partitions if partition.model != LOCAL]
        return await self._vectors.similar(store, partitions, text, query)


def _without(text: str, names: Sequence[str]) -> str:
    """Messages are embedded without their speakers' names, so the query is too."""
    if not names:
        return text
    rest = _NAME.sub(lambda found: "" if "".join(words(found[1])) in names else found[0], text)
    return rest if words(rest) else text


def _best(entries: Sequence[Entry], scores: dict[int, float], passing: set[int], limit: int) -> list[tuple[int, float]]:
    """The newer of two equals comes first."""
    ranked = sorted([(scores[entry.seq], entry.source) for entry in entries if entry.seq in passing], reverse=True)
    return [(source, score) for score, source in ranked[:limit]]


async def _index_tools(store: Store, tools: Sequence[Tool]) -> None:
    """Tools are few and seldom searched, so their entries are brought up to date only then."""
    current = {tool.id: Document(0, tool_text(tool), tool.updated_at or tool.created_at) for tool in tools}

    async def stale(sql: Store | Tx) -> list[Document]:
        return [
            current[id]._replace(source=seq)
            for id, seq, stamp in await entry_store.tool_stamps(sql)
            if id in current and stamp != micros(current[id].created_at)
        ]

    async def refresh(tx: Tx) -> None:
        await partition_store.lock(tx, "tools", "", LOCAL)
        documents = await stale(tx)
        await entry_store.remove(tx, "tools", [document.source for document in documents])
        await indexer.index(tx, "tools", "", None, documents)

    if await stale(store):
        await store.write(refresh)
