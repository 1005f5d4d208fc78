"""Periods, chunks, snippets and the ranking of texts in memory, without a server."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.redaction import FORGOTTEN, openings, redact
from scrubjay.memory.search.chunks import CHUNK_BYTES, spans
from scrubjay.memory.search.hits import Hit, snippets
from scrubjay.memory.search.periods import period_in
from scrubjay.memory.search.terms import stem, words

NOW = datetime(2025, 6, 11, 23, 30, tzinfo=UTC)  # a Wednesday, but Thursday the 12th in Tokyo
TEXTS = st.lists(st.sampled_from(["heron ", "Word. ", "\n", "語", '"', "é", "x" * 70, "\\", "…"]), max_size=400).map(
    "".join
)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("yesterday", "2025-06-11 2025-06-11"),
        ("the day before yesterday", "2025-06-10 2025-06-10"),
        ("Last Tuesday", "2025-06-10 2025-06-10"),
        ("last Thursday", "2025-06-05 2025-06-05"),
        ("last weekend", "2025-06-07 2025-06-08"),
        ("last week", "2025-06-02 2025-06-08"),
        ("in the past 3 days", "2025-06-09 2025-06-12"),
        ("six months ago", "2024-12-01 2024-12-31"),
        ("in March", "2025-03-01 2025-03-31"),
        ("in July", "2024-07-01 2024-07-31"),
        ("last June", "2024-06-01 2024-06-30"),
        ("in February last year", "2024-02-01 2024-02-29"),
        ("since May", "2025-05-01 2025-06-12"),
        ("on 5 January 2024", "2024-01-05 2024-01-05"),
        ("between March 1st and 2025-03-04", "2025-03-01 2025-03-04"),
        ("am 16.01.2024", "2024-01-16 2024-01-16"),
        ("in 2023", "2023-01-01 2023-12-31"),
        ("May I march on?", None),
        ("next Tuesday", None),
        ("due by March 3", None),
        ("in March 2030", None),
        ("February 30", None),
    ],
)
def test_periods(text, days):
    period = period_in(text, "Asia/Tokyo", NOW)
    assert (period and f"{period.start.date()} {period.end.date()}") == days
    assert not period or period.start.isoformat().endswith("T00:00:00+09:00")


@given(st.lists(st.sampled_from("last in since 0 31 999 2024 2024-13 may years weeks ago few of friday".split())))  # noqa: SIM905
def test_any_period_has_begun(parts):
    period = period_in(" ".join(parts), "Pacific/Apia", NOW)
    assert period is None or period.start <= min(period.end, NOW)


@given(st.integers(1000, 10**12), st.sampled_from(",.'\u202f"))
def test_a_number_is_one_word_however_its_digits_are_grouped(number, mark):
    assert words(f"for {number:,} each".replace(",", mark)) == ["for", str(number), "each"]


@given(st.sampled_from(["قطار", "كتاب", "بيت", "مدرسة"]), st.sampled_from(["ال", "بال", "وال", "لل", "وب", "ب"]))
def test_arabic_articles_and_prepositions_leave_the_stem(word, prefix):
    assert stem(prefix + word) == stem(word)


@given(TEXTS)
def test_chunks_cover_the_text(text):
    pieces = [text[start:end] for start, end in spans(text)]
    assert "".join(pieces) == text and all(len(piece.encode()) <= CHUNK_BYTES for piece in pieces)


@given(st.lists(TEXTS, min_size=1, max_size=5), st.integers(800, 3000))
def test_snippets_keep_to_their_budget_and_show_the_match(texts, budget):
    texts = [f"{text} egret {text}" for text in texts]
    shown = snippets([Hit(0, terms={"egret": 1.0})] * len(texts), texts, budget)
    assert sum(map(len, shown)) <= budget
    assert all("egret" in each and each.strip("…") in text for each, text in zip(shown, texts, strict=True))


@given(TEXTS, TEXTS, st.integers(100, 900))
def test_a_snippet_is_redacted_with_its_text(before, after, size):
    text = f"<{before} The egret knows the code, and the code is 4821. {after}>"
    snippet = Hit(0, terms={"4821": 1.0}).snippet(text, size)
    assert any(opening in snippet for opening in openings(text))
    for shown in (redact(snippet, text), json.loads(redact(json.dumps([snippet], ensure_ascii=False), text))[0]):
        assert FORGOTTEN in shown and "4821" not in shown
