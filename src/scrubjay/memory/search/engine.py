"""Answers a query over messages, passages or tools."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace as changed
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.messages import Message
from scrubjay.domain.pacing import import_in_thread
from scrubjay.domain.records import Record, micros
from scrubjay.domain.scopes import Scope
from scrubjay.domain.search import Document, Filter, Kind, Partition, Query
from scrubjay.domain.tools import Tool
from scrubjay.memory.search import indexer, lexical
from scrubjay.memory.search.embedding import tool_text
from scrubjay.memory.search.english import STOP_WORDS
from scrubjay.memory.search.hits import Hit
from scrubjay.memory.search.indexer import LOCAL, Tokens
from scrubjay.memory.search.query_words import QueryWords, read_query
from scrubjay.memory.search.terms import words
from scrubjay.memory.search.vector_search import VectorSearch
from scrubjay.store.archives import PASSAGES
from scrubjay.store.attachments import with_unshown_text
from scrubjay.store.messages import MESSAGES
from scrubjay.store.search import entries as entry_store
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search import vectors as vector_store
from scrubjay.store.sql import Store, Tx
from scrubjay.store.table import Table
from scrubjay.store.tools import TOOLS

R = TypeVar("R", bound=Record)
Hits = list[Hit[R]]  # best first

_SEEDS = 50  # of each half of a search, for messages, which each bring their neighbours
_SEEDS_ALONE = 100
_NAME = re.compile(r"(\w+)(?:['’]s)?")


class _Scored(NamedTuple):
    """In this order, so that the newer of two equals ranks higher."""

    score: float
    source: int
    seq: int


class Search:
    """With a blank query, each method gives the newest that pass the filter."""

    def __init__(self, vectors: VectorSearch) -> None:
        self._vectors = vectors

    async def history(self, store: Store, scopes: Sequence[Scope], query: Query) -> Hits[Message]:
        """The messages that the scopes can read, whoever spoke. `searched_text` gives what was matched."""
        ids = sorted({id for scope in scopes for id in scope.readable_ids})
        await indexer.catch_up(store, ids)
        hits = await self._find(store, MESSAGES, "messages", ids, query)
        return [changed(hit, record=await with_unshown_text(store, hit.record)) for hit in hits]

    async def memories(self, store: Store, archive_ids: Sequence[str], query: Query) -> Hits[Passage]:
        return await self._find(store, PASSAGES, "archive", archive_ids, query)

    async def chunks(self, store: Store, folder_ids: Sequence[str], query: Query) -> Hits[Passage]:
        return await self._find(store, PASSAGES, "folder", folder_ids, query)

    async def tools(self, store: Store, among: Sequence[Tool], query: Query) -> Hits[Tool]:
        await _index_tools(store, among)
        only = Filter(tool_ids=tuple(tool.id for tool in among))
        return await self._find(store, TOOLS, "tools", None, replace(query, only=only))

    async def rank_texts(self, texts: Sequence[str], query: Query, embedding: str | None = None) -> list[Hit[int]]:
        """Each hit's record is the index of a text. They have no dates or roles, so no filter or period applies."""
        return await self._vectors.texts.rank(texts, query, indexer.model_for(embedding))

    async def _find(
        self, store: Store, table: Table[R], kind: Kind, owners: Sequence[str] | None, query: Query
    ) -> Hits[R]:
        asked = read_query(query, dated=kind in ("messages", "archive"))
        if query.limit <= 0 or (query.strict and not asked.keywords):
            return []
        if not (partitions := [each for each in await partition_store.find(store, kind, owners) if each.size]):
            return []
        if asked.text:
            hits = await self._rank(store, kind, partitions, asked, query)
        else:
            hits = [
                Hit(source) for _, source in await entry_store.newest(store, kind, partitions, query.only, query.limit)
            ]
        records = await entry_store.sources(store, table, [hit.record for hit in hits])
        return [Hit(records[hit.record], hit.score, hit.terms, hit.chunk) for hit in hits if hit.record in records]

    async def _rank(
        self, store: Store, kind: Kind, partitions: list[Partition], asked: QueryWords, query: Query
    ) -> list[Hit[int]]:
        """Each hit's record is the `seq` of its source."""
        await import_in_thread("scrubjay.memory.search.ranking")
        with_neighbours = kind == "messages" and query.mode != "vector"
        seeds = max(_SEEDS if with_neighbours else _SEEDS_ALONE, query.limit)
        then = asked.period and _between(query.only, asked.period.start, asked.period.told_by)
        known = await lexical.known_speakers(store, partitions, asked.keywords) if kind == "messages" else ()
        speakers = [word for word in asked.keywords if word in known]
        similarities, terms = await asyncio.gather(
            self._vectors.similar(store, partitions, _addressed(asked.text, speakers), query, then),
            lexical.weigh(store, kind, partitions, asked.keywords, speakers),
        )
        if query.mode == "vector" and similarities:
            terms = terms._replace(weights={})
        found = await lexical.candidates(store, kind, partitions, terms, query.only, seeds, query.limit)
        nearest = sorted(similarities, key=similarities.__getitem__, reverse=True)
        found += nearest[: max(_SEEDS, query.limit)]
        if then:
            found += await lexical.candidates(store, kind, partitions, terms, then, seeds, query.limit)
            passing = await entry_store.filtered(store, nearest, then)
            found += [seq for seq in nearest if seq in passing][:seeds]
        if asked.period and asked.period_only:
            during = _between(query.only, asked.period.start, asked.period.end)
            found += [seq for seq, _ in await entry_store.newest(store, kind, partitions, during, seeds)]
        from scrubjay.memory.search.ranking import NEIGHBOURS, Ranking

        by_seq = {partition.seq: partition for partition in partitions}
        entries = await entry_store.fetch(store, kind, set(found), NEIGHBOURS if with_neighbours else 0)
        if not (entries := [entry for entry in entries if entry.partition in by_seq]):
            return []
        unembedded = {e.seq for e in entries if e.position > by_seq[e.partition].embedded} - similarities.keys()
        ranking = Ranking(entries, Tokens(store.project, kind), asked, terms, similarities, unembedded)
        scores = ranking.with_neighbours() if with_neighbours else ranking.alone()
        passing, shares = await entry_store.filtered(store, scores, query.only), terms.shares
        best = sorted([_Scored(scores[e.seq], e.source, e.seq) for e in entries if e.seq in passing], reverse=True)
        chunks = {seq: similarity.chunk for seq, similarity in similarities.items()}
        if with_neighbours and similarities and len({each.made_by for each in partitions if each.embedded}) == 1:
            best = await _with_feedback(store, best, chunks, unembedded)
        return [Hit(source, score, shares, chunks.get(seq)) for score, source, seq in best[: query.limit]]


async def _with_feedback(
    store: Store, best: list[_Scored], chunks: Mapping[int, int], unembedded: Collection[int]
) -> list[_Scored]:
    """A long message is compared by its chunk that is nearest to the query, or else by its first."""
    from scrubjay.memory.search.feedback import POOL, rescored

    if len(best) < POOL:
        return best
    pool = [each.seq for each in best[:POOL]]
    vectors = await vector_store.of_chunks(store, {seq: chunks.get(seq, 0) for seq in pool if seq not in unembedded})
    scores = rescored([e.score for e in best], [e.source for e in best], [vectors.get(seq) for seq in pool])
    return sorted([_Scored(score, e.source, e.seq) for score, e in zip(scores, best, strict=True)], reverse=True)


def _between(only: Filter, start: datetime, end: datetime) -> Filter:
    return replace(only, start=max(only.start or start, start, key=micros), end=min(only.end or end, end, key=micros))


def _addressed(text: str, names: Sequence[str]) -> str:
    """Messages are embedded without their speakers' names, so the query is too.

    An English one is put to the speaker, as it would have been in the chat: "where is Ada's dog?" has "your dog".
    """
    if not names:
        return text
    english = not STOP_WORDS.isdisjoint(words(text))

    def unnamed(found: re.Match[str]) -> str:
        if "".join(words(found[1])) not in names:
            return found[0]
        return ("you" if found[0] == found[1] else "your") if english else ""

    rest = _NAME.sub(unnamed, text)
    return rest if words(rest) else text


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
