"""Cuts a file's text into chunks for search. A chunk of a table keeps the table's header."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from scrubjay.domain.redaction import CUT

_MAX_HEADING_DISTANCE = 12  # lines above a table
_MAX_ROW_CHUNKS = 4  # a table's row is cut, and its header shortened, only if it is longer than this many chunks
_BREAKS = (re.compile(r".*(?:[.!?]\s|[。！？])", re.DOTALL), re.compile(r".*[\s,;，、]", re.DOTALL))


class _Table(NamedTuple):
    """A Markdown table, by places in the text."""

    heading: str  # the line of the heading just above it, such as a sheet's name, or nothing
    start: int
    body: int
    end: int


def _tables(text: str) -> Iterator[_Table]:
    lines, at, heading = [*text.split("\n"), ""], 0, None
    table: _Table | None = None
    for index, line in enumerate(lines):
        if table and "|" not in line:
            yield table._replace(end=at)
            table = heading = None
        if line.startswith("#") and "|" not in line:
            heading = index
        elif not table and "|" in line and "-" in line and not line.strip("|-: \t") and "|" in lines[index - 1]:
            near = f"{lines[heading]}\n" if heading is not None and index - heading < _MAX_HEADING_DISTANCE else ""
            table = _Table(near, at - len(lines[index - 1]) - 1, at + len(line) + 1, 0)
        at += len(line) + 1


def with_table_header(chunk: str, excerpt: str) -> str:
    """An excerpt of a chunk, with the header again if it starts among a table's rows."""
    start = chunk.find(excerpt.strip(CUT))
    table = next((table for table in _tables(chunk) if table.body <= start < table.end), None)
    if table is None:
        return excerpt
    row_start = chunk.rfind("\n", 0, start) + 1  # or its cells would stand under the wrong names
    return chunk[table.start : table.body] + chunk[row_start:start] + excerpt.removeprefix(CUT)


def _end_of_chunk(text: str, start: int, size: int) -> int:
    chunk = text[start : start + size]
    chunk = chunk[: max(len(chunk) * size // len(chunk.encode()), 1)]
    if start + len(chunk) == len(text):
        return len(text)
    half = len(chunk) // 2
    ends = [chunk.rfind("\n\n", half) + 1, chunk.rfind("\n", half) + 1]
    ends += [found.end() for pattern in _BREAKS if (found := pattern.match(chunk, half))]
    return start + next(filter(None, ends), len(chunk))


def chunks(text: str, tokens: int) -> Iterator[tuple[int, str]]:
    """Chunks of about that many tokens, with their first lines. They end at a line, else a sentence, else a word.

    One that starts inside a table begins with the table's header, counted as the lines just before its first row.
    """
    tables = list(_tables(text))
    starts, longest = [table.start for table in tables], 4 * tokens * _MAX_ROW_CHUNKS

    def table_at(place: int) -> _Table | None:
        index = bisect_left(starts, place) - 1
        return tables[index] if index >= 0 and place < tables[index].end else None

    start, line = 0, 1
    while start < len(text):
        end = _end_of_chunk(text, start, 4 * tokens)
        if table_at(end) and text[end - 1] != "\n":
            row_end = text.find("\n", end, start + longest) + 1 or (len(text) if len(text) < start + longest else end)
            end = text.rfind("\n", start, end) + 1 or row_end
        chunk, header = text[start:end], ""
        if (table := table_at(start)) and not chunk.startswith("\n\n"):
            header = (table.heading + text[table.start : min(start, table.body, table.start + longest)])[:longest]
            header = header.removesuffix("\n") + "\n"
        if chunk.strip():
            first = line + len(chunk) - len(chunk.lstrip("\n"))
            yield max(first - header.count("\n"), 1), header + chunk.strip("\n")
        start, line = end, line + chunk.count("\n")
