"""Ranking texts in memory, and the floor, with a model that finds all texts alike to some degree."""

import pytest

from scrubjay.domain.search import Query
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.settings import SearchSettings
from scrubjay.memory.search.texts import TextRanker
from tests.support.scripted_model import embed

FACTS = ["Takes vitamin C", "Takes vitamin D", "Drives an old car", "Said thanks and hello", "Ines moved to Porto"]


class Model:
    """Unrelated texts have a cosine of 0.8, as they do for some real models."""

    def __init__(self):
        self.seen = []

    async def embed(self, handle, texts):
        self.seen += texts
        return [[0.072 + number for number in embed(text.replace("automobile", "car"), 768)] for text in texts]


@pytest.fixture
async def rank():
    model = Model()
    ranker = TextRanker(Embedders(model, SearchSettings(local_embedder=False)))

    async def run(text, **fields):
        return [FACTS[hit.record] for hit in await ranker.rank(FACTS, Query(text, timeout=30, **fields), "lab/embed")]

    yield run
    await ranker.close()
    assert model.seen.count(FACTS[0]) == 1


async def test_texts_are_ranked_by_words_and_by_meaning(rank):
    assert await rank("vitamin D") == ["Takes vitamin D", "Takes vitamin C"]
    assert await rank("automobile") == ["Drives an old car"]
    assert await rank("automobile", mode="fts") == []


async def test_nonsense_finds_nothing_and_nor_does_small_talk_unasked(rank):
    assert await rank("xylqua brrzt") == []
    assert await rank("Hello, thanks!") == ["Said thanks and hello"]
    for text in ("Hello, thanks!", "How are you?", "Thanks, now sort this long list of numbers by their size"):
        assert await rank(text, strict=True) == []
    assert await rank("What shall I cook for Ines?", strict=True) == ["Ines moved to Porto"]
