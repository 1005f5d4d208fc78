"""Cuts a long text into the chunks that are embedded, each by itself."""

import re
from collections.abc import Iterator

# In UTF-8. That is about 130 tokens of English, and within the 256 that the local model reads in code or Chinese too.
# Vectors are stored by the number of their chunk, so a change to the rule needs a migration that embeds again.
CHUNK_BYTES = 600
_BREAKS = [re.compile(f"(?s).*(?:{mark})") for mark in (r"\n\s*\n", r"\n|[.!?؟।]\s|[。！？]", r"\s|[、，]")]


def _fitting(text: str, start: int, size: int) -> int:
    """How many characters from `start` on fit in that many bytes."""
    return len(text[start : start + size].encode(errors="replace")[:size].decode(errors="ignore"))


def spans(text: str) -> Iterator[tuple[int, int]]:
    """They cover the text, and end with a paragraph, a sentence or a word where one is near. None is a mere scrap."""
    start = 0
    while start + (room := _fitting(text, start, CHUNK_BYTES)) < len(text):
        limit = min(start + room, len(text) - room // 4)
        breaks = (found.end() for pattern in _BREAKS if (found := pattern.match(text, start + room // 2, limit)))
        yield start, (start := next(breaks, limit))
    yield start, len(text)


def chunks(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in spans(text)]
