"""Finds the copies of a forgotten text in other texts, and takes them out."""

import json
import re
from collections.abc import Iterable

from scrubjay.domain.text import shared_start

FORGOTTEN = "[forgotten]"

DISTINCTIVE = 16  # a shorter text may be there by chance, so it counts only as a whole value or the end of a line
_OPENING = 200  # a copy may have been cut short, but not to less than this
_WHOLE_ESCAPES = re.compile(r"(?:[^\\]|\\u.{4}|\\[^u])*+", re.DOTALL)


def _spellings(text: str) -> list[str]:
    """As it is, indented as in a group chat and on one line as in an error, each also as it looks in JSON."""
    forms = [text, "\n  ".join(text.splitlines())]
    if len(line := _on_one_line(text)) >= min(len(text), DISTINCTIVE):
        forms.append(line)
    escaped = [json.dumps(form, ensure_ascii=ascii_only)[1:-1] for form in forms for ascii_only in (False, True)]
    return sorted({*forms, *escaped}, key=len, reverse=True)


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts))


def openings(text: str) -> list[str]:
    """Every copy starts with one of these."""
    return _spellings(text[:_OPENING])


def title_openings(text: str) -> list[str]:
    """The same, for the copies that `redact_title` finds too."""
    return [*_spellings(text[:DISTINCTIVE]), _on_one_line(text)[:DISTINCTIVE]]


def quotes(haystack: str, text: str) -> bool:
    """Whether there is a copy, or a short text's words stand anywhere."""
    if len(text) >= DISTINCTIVE:
        return any(opening in haystack for opening in openings(text))
    return _as_words(text).search(haystack) is not None


def _as_words(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<!\w)|(?<=\\n))(?:{_any_of(_spellings(text))})(?!\w)", re.ASCII)


def redact_words(haystack: str, text: str) -> str:
    """Takes out the whole text wherever it stands, however short it is."""
    return _as_words(text).sub(FORGOTTEN, haystack)


def _copied(haystack: str, start: int, whole: str) -> int:
    """How much of `whole` stands there. A part never ends inside an escape, which would break the JSON around it."""
    part = whole[: shared_start(haystack[start : start + len(whole)], whole)]
    clean = None if part == whole else _WHOLE_ESCAPES.match(part)
    return clean.end() if clean and len(part) - clean.end() < len(r"\u0000") else len(part)


def redact(haystack: str, text: str) -> str:
    if len(text) < DISTINCTIVE:
        return re.sub(rf'(?<![^"\s])(?:{_any_of(_spellings(text))})(?="|$)', FORGOTTEN, haystack, flags=re.MULTILINE)
    opening, spellings = re.compile(_any_of(openings(text))), _spellings(text)
    kept, start = [], 0
    while found := opening.search(haystack, start):
        kept.append(haystack[start : found.start()])
        # The spellings may start alike and part only later, so the one that goes on longest counts.
        start = max(found.end(), *(found.start() + _copied(haystack, found.start(), whole) for whole in spellings))
    return FORGOTTEN.join([*kept, haystack[start:]])


def redact_title(title: str, text: str) -> str:
    """A title may have been put on one line, and cut off anywhere."""
    for form in (text, _on_one_line(text)):
        title = redact(title, form)
        starts = (found.start() for found in re.finditer(re.escape(form[:DISTINCTIVE]), title))
        if len(form) >= DISTINCTIVE and (cut := [start for start in starts if form.startswith(title[start:])]):
            title = title[: cut[0]] + FORGOTTEN
    return title
