"""Finds the copies of a forgotten text in other texts, and takes them out."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from scrubjay.domain.text import shared_start

FORGOTTEN = "[forgotten]"

DISTINCTIVE = 16  # a shorter text may be there by chance, so it counts only as a whole value or the end of a line
_OPENING = 200  # a copy may have been cut short, but not to less than this
CUT = "…"  # marks where a snippet was cut from its text
_SNIPPET = 40  # none is shorter
_WHOLE_ESCAPES = re.compile(r"(?:[^\\]|\\u.{4}|\\[^u])*+", re.DOTALL)


def _spellings(text: str) -> list[str]:
    """As it is, indented as in a group chat, quoted, and on one line as in an error, each also as it looks in JSON."""
    forms = list({text, *(mark.join(text.splitlines()) for mark in ("\n  ", "\n> "))})
    if len(line := _on_one_line(text)) >= min(len(text), DISTINCTIVE):
        forms.append(line)
    escaped = [json.dumps(form, ensure_ascii=ascii_only)[1:-1] for form in forms for ascii_only in (False, True)]
    return sorted({*forms, *escaped}, key=len, reverse=True)


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts))


def openings(text: str) -> list[str]:
    """Every copy and snippet has one of these."""
    return _spellings(text[:_OPENING]) + [CUT] * (len(text) > _SNIPPET)


def title_openings(text: str) -> list[str]:
    """The same, for the copies that `redact_title` finds too."""
    return [*_spellings(text[:DISTINCTIVE]), _on_one_line(text)[:DISTINCTIVE]]


def quotes(haystack: str, text: str) -> bool:
    """Whether there is a copy, or a short text's words stand anywhere."""
    if len(text) >= DISTINCTIVE:
        return any(opening in haystack for opening in _spellings(text[:_OPENING])) or any(_snippets(haystack, text))
    return _as_words(text).search(haystack) is not None


def _as_words(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<!\w)|(?<=\\n))(?:{_any_of(_spellings(text))})(?!\w)", re.ASCII)


def redact_words(haystack: str, text: str) -> str:
    """Takes out the whole text wherever it stands, however short it is."""
    return _as_words(text).sub(FORGOTTEN, haystack)


def _length_without_cut_escape(part: str) -> int:
    """Taking out half of an escape would break the JSON around it."""
    whole = _WHOLE_ESCAPES.match(part)
    return whole.end() if whole and len(part) - whole.end() < len(r"\u0000") else len(part)


def _copied(haystack: str, start: int, whole: str) -> int:
    """How much of `whole` stands there."""
    part = whole[: shared_start(haystack[start : start + len(whole)], whole)]
    return len(part) if part == whole else _length_without_cut_escape(part)


def _found_in(whole: str, haystack: str, start: int) -> int:
    """How much of what stands there is somewhere in `whole`."""
    sizes = range(1, min(len(haystack) - start, len(whole)) + 1)
    if haystack[start : start + _SNIPPET] not in whole:
        return 0
    part = haystack[start : start + bisect_left(sizes, True, key=lambda n: haystack[start : start + n] not in whole)]
    return _length_without_cut_escape(part)


def _snippets(haystack: str, text: str) -> Iterator[tuple[int, int]]:
    """Where parts of the text stand that follow a cut, or that open the text and end at one."""
    if CUT not in haystack or len(text) <= _SNIPPET:
        return
    spellings, end = _spellings(text), 0
    for found in re.finditer(f"(?<={CUT})|(?={_any_of(_spellings(text[:_SNIPPET]))})", haystack):
        if (start := found.start()) >= end:
            size = max(_found_in(whole, haystack, start) for whole in spellings)
            if size >= _SNIPPET and CUT in (haystack[start - 1 : start], haystack[start + size : start + size + 1]):
                yield start, (end := start + size)


def redact(haystack: str, text: str) -> str:
    if len(text) < DISTINCTIVE:
        return re.sub(rf'(?<![^"\s])(?:{_any_of(_spellings(text))})(?="|$)', FORGOTTEN, haystack, flags=re.MULTILINE)
    opening, spellings = re.compile(_any_of(_spellings(text[:_OPENING]))), _spellings(text)
    kept, start = [], 0
    while found := opening.search(haystack, start):
        kept.append(haystack[start : found.start()])
        # The spellings may start alike and part only later, so the one that goes on longest counts.
        start = max(found.end(), *(found.start() + _copied(haystack, found.start(), whole) for whole in spellings))
    haystack = FORGOTTEN.join([*kept, haystack[start:]])
    for start, end in reversed(list(_snippets(haystack, text))):
        haystack = f"{haystack[:start]}{FORGOTTEN}{haystack[end:]}"
    return haystack


def redact_title(title: str, text: str) -> str:
    """A title may have been put on one line, and cut off anywhere."""
    for form in (text, _on_one_line(text)):
        title = redact(title, form)
        starts = (found.start() for found in re.finditer(re.escape(form[:DISTINCTIVE]), title))
        if len(form) >= DISTINCTIVE and (cut := [start for start in starts if form.startswith(title[start:])]):
            title = title[: cut[0]] + FORGOTTEN
    return title
