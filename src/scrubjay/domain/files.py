"""Folders of files that agents can open and search, and the rules for cutting their text."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, Record
from scrubjay.domain.redaction import CUT

DEFAULT_CHUNK_TOKENS = 200
FILE_TOOLS = ("open_files", "grep_files", "semantic_search_files")

Status = Literal["pending", "parsing", "embedding", "completed", "error"]

# The largest context window of each row, how many files may be open, and the characters shown of each.
_LIMITS = ((8192, 3, 5000), (32_768, 5, 15_000), (131_072, 10, 25_000), (200_000, 10, 40_000))
_MAX_WINDOW_SHARE = 0.6  # for all open files: no compaction can make room for them
_MIN_CHARACTERS = 200
_MAX_HEADING_DISTANCE = 12  # lines above a table
_MAX_ROW_CHUNKS = 4  # a table's row is cut, and its header shortened, only if it is longer than this many chunks
_HEADING = re.compile(r"\[lines (\d+)-\d+ of (\d+)\]\n")
_BREAKS = (re.compile(r".*(?:[.!?]\s|[。！？])", re.DOTALL), re.compile(r".*[\s,;，、]", re.DOTALL))


class Folder(Record, kw_only=True, frozen=True):
    name: str
    description: str | None = None
    instructions: str | None = None
    embedding: str | None = None  # a model's handle; None: the local one
    chunk_tokens: int = DEFAULT_CHUNK_TOKENS
    metadata: Json = {}


class File(Record, kw_only=True, frozen=True):
    folder_id: str
    name: str  # unique in its folder
    original_name: str | None = None
    media_type: str = "text/plain"
    charset: str | None = None  # as the uploader declared it
    size: int = 0
    status: Status = "pending"  # `embedding` is never stored: it is read from the index
    error: str | None = None
    lines: int = 0
    chunks: int | None = None
    replacing: bool = False  # it takes the place of the file of its name once it is ready, and is no agent's till then


class ViewLimits(NamedTuple):
    files: int
    characters: int


class Window(NamedTuple):
    """What the prompt shows of an open file. Lines count from 1, and are None unless a range was asked for."""

    shown: str
    first_line: int | None = None
    last_line: int | None = None


def view_limits(agent: Agent, context_window: int) -> ViewLimits:
    files, characters = next((row[1:] for row in _LIMITS if context_window <= row[0]), (15, 40_000))
    room = max(int(context_window * 4 * _MAX_WINDOW_SHARE / (agent.max_files_open or files)), _MIN_CHARACTERS)
    files = files if agent.max_files_open is None else agent.max_files_open
    return ViewLimits(files, agent.per_file_view_window_char_limit or min(characters, room))


def split_lines(text: str) -> list[str]:
    """Only a newline ends a line, as in an editor."""
    return text.removesuffix("\n").split("\n")


def window(text: str, total: int, characters: int, offset: int | None = None, length: int | None = None) -> Window:
    """Numbered lines, from `offset` on. `text` may be just the start of a file of `total` lines."""
    start = offset or 0
    if start < 0 or (length is not None and length < 1):
        raise Invalid("offset must be 0 or more, and length 1 or more.")
    if start and start >= total:
        raise Invalid(f"offset {start} is past the end: the file has {total} lines.")
    lines = enumerate(split_lines(text)[start : None if length is None else start + length], start + 1)
    body, last = _fitted((f"{number}: {line}" for number, line in lines), start + 1, total, characters)
    return Window(body) if offset is None and length is None else Window(body, start + 1, last)


def _fitted(lines: Iterable[str], first: int, total: int, room: int) -> tuple[str, int]:
    """The lines that fit, under a heading, and the number of the last."""
    shown: list[str] = []
    for line in lines:
        if len(line) > room:
            shown += [] if shown else [f"{line[:room]} [line cut short]"]
            break
        shown.append(line)
        room -= len(line) + 1
    last = first + len(shown) - 1
    return "\n".join([f"[lines {first}-{last} of {total}]", *shown]), last


def narrowed(shown: str, characters: int) -> str:
    """A window's text, within a limit that may have been lowered since it was opened."""
    if not (heading := _HEADING.match(shown)) or len(shown) - heading.end() <= characters:
        return shown
    return _fitted(shown[heading.end() :].split("\n"), int(heading[1]), int(heading[2]), characters)[0]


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
