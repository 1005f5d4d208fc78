"""What a search finds, and the part of its text that is worth showing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from scrubjay.domain.redaction import CUT
from scrubjay.memory.search.chunks import CHUNK_BYTES, spans
from scrubjay.memory.search.terms import terms_among, words

T = TypeVar("T")

_MAX_SNIPPET_CHARS = 4000
_SENTENCE_END = re.compile(r"\n+|[.!?؟।]\s+|[。！？]")
_WORD = re.compile(r"[^\W_]+")
_MAX_CENTRES = 6
_NEAREST_CHUNK = 0.5  # what it counts for, where all the query's terms count for 1


@dataclass(frozen=True, slots=True)
class Hit(Generic[T]):
    record: T
    score: float = 0.0  # compares only within one search
    terms: Mapping[str, float] = field(default_factory=dict)  # the query's, each with its share of their weight
    chunk: int | None = None  # the number of the chunk that is nearest in meaning

    def snippet(self, text: str, max_chars: int = 600) -> str:
        """The part of `text` that matches best, with … where it is cut. The caller may have masked the text."""
        if len(text) <= max_chars:
            return text
        start, end = self._best_span(text, max(max_chars - 2, 1))
        return f"{CUT * (start > 0)}{text[start:end].strip()}{CUT * (end < len(text))}"

    def matched_words(self, snippet: str) -> list[str]:
        """The snippet's words that the query has in some form, as they are written there."""
        written = [word for word in dict.fromkeys(_WORD.findall(snippet)) if len(words(word)) == 1]
        return [word for word, held in zip(written, terms_among(written, self.terms), strict=True) if held]

    def _best_span(self, text: str, room: int) -> tuple[int, int]:
        pieces = _pieces(text, max(min(room, CHUNK_BYTES) // 3, 1))
        held = terms_among([text[start:end] for start, end in pieces], self.terms)
        low, high = (0, 0) if self.chunk is None else next(islice(spans(text), self.chunk, None), (0, 0))

        def weight(first: int, last: int) -> float:
            near = max(min(pieces[last][1], high) - max(pieces[first][0], low), 0) / max(high - low, 1)
            return sum(self.terms[term] for term in set().union(*held[first : last + 1])) + _NEAREST_CHUNK * near

        centres = [n for n, (start, _) in enumerate(pieces) if held[n] or low <= start < high] or [0]
        centres = sorted(centres, key=lambda n: -weight(n, n))[:_MAX_CENTRES]
        best = max(centres, key=lambda n: weight(n, n) + weight(*_around(pieces, n, min(room, CHUNK_BYTES))))
        first, last = _around(pieces, best, room)
        return pieces[first][0], pieces[last][1]


def _pieces(text: str, max_chars: int) -> list[tuple[int, int]]:
    """Sentences, with the long ones cut between words."""
    pieces, start = [], 0
    for end in (*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)):
        while start < end:
            limit = start + max_chars
            cut = end if end <= limit else text.rfind(" ", start + max_chars // 2, limit) + 1 or limit
            pieces.append((start, cut))
            start = cut
    return pieces


def _around(pieces: Sequence[tuple[int, int]], centre: int, room: int) -> tuple[int, int]:
    """The first and last of the pieces that fit. More is taken after the centre than before it."""
    first = last = centre
    while True:
        later = last + 1 < len(pieces) and pieces[last + 1][1] - pieces[first][0] <= room
        earlier = first > 0 and pieces[last][1] - pieces[first - 1][0] <= room
        if later and (not earlier or last - centre <= 2 * (centre - first)):
            last += 1
        elif earlier:
            first -= 1
        else:
            return first, last


def snippets(hits: Sequence[Hit[T]], texts: Sequence[str], budget: int) -> list[str]:
    """One for each hit, with at most `budget` characters in all. What short texts don't need goes to the long ones."""
    shown = [""] * len(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        shown[index] = hits[index].snippet(texts[index], min(budget // (len(texts) - done), _MAX_SNIPPET_CHARS))
        budget -= len(shown[index])
    return shown
