import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.file_chunks import chunks
from scrubjay.domain.redaction import FORGOTTEN, redact
from scrubjay.memory.files.child_process import run_child
from scrubjay.memory.files.markup import Page, markdown
from scrubjay.memory.search.matrix import BLOCK, _best, _Block
from scrubjay.memory.search.terms import all_terms, stem, words
from scrubjay.store.search.vectors import CHUNK_BITS


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ul><li>a<ul><li>b<li>c</ul><li>d</ul>", "* a\n  + b\n  + c\n* d"),
        ("<table><tr><th>Part<th>Price<tr><td>Seal<td>12</table>", "| Part | Price |\n| --- | --- |\n| Seal | 12 |"),
        ("<p>a" * 1000, "\n\n".join("a" * 1000)),
        ("<font>a" * 1000, "\n".join("a" * 1000)),
        ('<?xml version="1.0"?><html><p><![if !supportLists]>1. <![endif]>Prime it', "1. Prime it"),
        ("<nav>Home</nav><main>10<sup>3</sup> m</main><footer>Contact</footer>", "Home\n\n10^3 m\n\nContact"),
    ],
    ids=["items", "cells", "paragraphs", "never closed", "from Word", "sections"],
)
def test_html_is_read_as_a_browser_shows_it(html, text):
    assert markdown(Page(html, "html.parser")) == text


@given(st.text())
def test_any_text_gives_terms_whatever_its_case(text):
    assert all(stem(word) for word in words(text))
    assert words(text + "é") == words(text + "É")


@given(st.text("ab \n.語", max_size=600), st.integers(1, 40))
def test_chunks_lose_nothing_and_know_their_lines(text, tokens):
    pieces = list(chunks(text, tokens))
    assert "".join("".join(piece for _, piece in pieces).split()) == "".join(text.split())
    for line, piece in pieces:
        assert len(piece.encode()) <= 8 * tokens
        assert piece.split("\n")[0] in text.split("\n")[line - 1]


@given(st.text('xy"\\\né', min_size=16, max_size=300))
def test_a_copy_is_redacted_as_text_and_inside_json(text):
    text = f"<{text}>"
    assert redact(f"a {text} b", text) == f"a {FORGOTTEN} b"
    for ascii_only in (True, False):
        assert json.loads(redact(json.dumps([text], ensure_ascii=ascii_only), text)) == [FORGOTTEN]


def test_a_copy_whose_first_escape_comes_late_is_redacted_to_its_end():
    text = "A long first paragraph. " * 10 + '\nThe "code" is 4821.'
    assert redact(json.dumps([text]), text) == f'["{FORGOTTEN}"]'
    assert json.loads(redact(json.dumps([text[:240] + '"other"']), text)) == [f'{FORGOTTEN}"other"']


def test_a_short_text_is_redacted_only_where_it_stands_whole():
    assert redact('["yes", "yesterday"]\n- [user] yes', "yes") == f'["{FORGOTTEN}", "yesterday"]\n- [user] {FORGOTTEN}'


def test_the_prefilter_finds_what_an_exact_scan_does():
    numbers = np.random.default_rng(0)
    topics = numbers.normal(0, 25, (200, 100))
    vectors = (topics[numbers.integers(200, size=BLOCK)] + numbers.normal(9, 20, (BLOCK, 100))).clip(-127, 127)
    vectors = vectors.astype(np.int8)
    block, units = (
        _Block(np.arange(BLOCK) << CHUNK_BITS, vectors),
        vectors / np.linalg.norm(vectors.astype(float), axis=1)[:, None],
    )
    for row in random.Random(0).sample(range(BLOCK), 10):
        exact = np.argsort(-(units @ units[row]))
        assert set(_best([block], vectors[row].tobytes(), None, 10)) == set(exact[:10])
        odd = ",".join(map(str, range(1, BLOCK, 2)))
        assert set(_best([block], vectors[row].tobytes(), odd, 5)) == set(exact[exact % 2 == 1][:5])


async def test_a_pattern_that_never_ends_is_stopped():
    with pytest.raises(TimeoutError):
        await run_child("scrubjay.memory.files.grep", [[("a", "a" * 60)], "(a+)+b", "", 0, 0], 0.5)


def test_a_long_run_of_prefix_letters_gives_one_term():
    assert len(all_terms("ب" * 50_000)) == 1
