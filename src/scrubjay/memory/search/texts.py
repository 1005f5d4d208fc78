"""Ranks a few hundred short texts that no index holds, with the index's terms, scores and floor."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b

from scrubjay.domain.search import Entry, Nearest, Query
from scrubjay.memory.search import lexical
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.embedding import embed_all
from scrubjay.memory.search.hits import Hit
from scrubjay.memory.search.indexer import Tokens
from scrubjay.memory.search.query_words import read_query
from scrubjay.memory.search.similarity import Similarity
from scrubjay.memory.search.terms import all_terms, stem

_MAX_CACHED = 10_000
_TOKENS = Tokens("", "archive")


@dataclass(slots=True)
class _Known:
    terms: list[str]
    vector: bytes | None = None  # empty if the model refused the text


class TextRanker:
    """Keeps hashes and vectors of the texts that it saw last, and none of their words."""

    def __init__(self, embedders: Embedders) -> None:
        self._embedders = embedders
        self._cache: dict[bytes, _Known] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}  # at most one for each model

    async def rank(self, texts: Sequence[str], query: Query, model: str) -> list[Hit[int]]:
        asked = read_query(query, dated=False)
        if not (texts and asked.keywords):
            return []
        known = [self._known(model, text) for text in texts]
        similarities = {}
        if self._embedders.serves(model, asked.text, query.mode):
            similarities = await self._similarities(model, texts, known, asked.text, query.timeout)
        wanted = {_TOKENS.hash(term): term for term in map(stem, asked.keywords)}
        counts = Counter(token for each in known for token in wanted.keys() & each.terms)
        terms = lexical.weighed(
            {term: counts[token] for token, term in wanted.items()}, len(texts), sum(len(each.terms) for each in known)
        )
        entries = [
            Entry(n, 0, n, n, None, 0, 0, None, 0, len(each.terms), " ".join(each.terms))
            for n, each in enumerate(known)
        ]
        from scrubjay.memory.search.ranking import Ranking

        scores = Ranking(
            entries, _TOKENS, asked, terms, similarities, set(range(len(texts))) - similarities.keys()
        ).alone()
        best = sorted(scores, key=scores.__getitem__, reverse=True)[: max(query.limit, 0)]
        return [Hit(index, scores[index], terms.shares) for index in best]

    def _known(self, model: str, text: str) -> _Known:
        key = blake2b(f"{model}\n{text}".encode(errors="replace"), digest_size=16).digest()
        known = self._cache.pop(key, None) or _Known([_TOKENS.hash(term) for term in all_terms(text)])
        self._cache[key] = known
        if len(self._cache) > _MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        return known

    async def _similarities(
        self, model: str, texts: Sequence[str], known: Sequence[_Known], text: str, timeout: float
    ) -> dict[int, Similarity]:
        deadline = time.monotonic() + timeout
        if not (answer := await self._embedders.embed_query(model, text, timeout)):
            return {}
        vector, calibration = answer
        missing = [
            (each, text)
            for each, text in zip(known, texts, strict=True)
            if text.strip() and (each.vector is None or len(each.vector) not in (0, len(vector)))
        ]
        if missing:
            if model not in self._tasks or self._tasks[model].done():
                self._tasks[model] = asyncio.create_task(self._embed(model, missing))
            await asyncio.wait([self._tasks[model]], timeout=max(deadline - time.monotonic(), 0))
        vectors = {n: each.vector for n, each in enumerate(known) if each.vector and len(each.vector) == len(vector)}
        nearest = await asyncio.to_thread(_cosines, vectors, vector)
        return calibration.similarities(vector, nearest, nearest)

    async def _embed(self, model: str, missing: Sequence[tuple[_Known, str]]) -> None:
        vectors = await embed_all(self._embedders, model, [text for _, text in missing])
        for (known, _), vector in zip(missing, vectors, strict=False):
            known.vector = vector or b""

    def clear(self) -> None:
        self._cache.clear()

    async def close(self) -> None:
        for task in list(self._tasks.values()):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


def _cosines(vectors: dict[int, bytes], query: bytes) -> dict[int, Nearest]:
    import numpy as np

    rows = np.frombuffer(b"".join([query, *vectors.values()]), np.int8).reshape(-1, len(query)).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return {key: Nearest(cosine, 0) for key, cosine in zip(vectors, np.vecdot(rows[1:], rows[0]).tolist(), strict=True)}
