"""Folders of files that agents can open and search, and how much of an open file is shown."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, Record

DEFAULT_CHUNK_TOKENS = 200
FILE_TOOLS = ("open_files", "grep_files", "semantic_search_files")

Status = Literal["pending", "parsing", "embedding", "completed", "error"]

# The largest context window of each row, how many files may be open, and the characters shown of each.
_LIMITS = ((8192, 3, 5000), (32_768, 5, 15_000), (131_072, 10, 25_000), (200_000, 10, 40_000))
_MAX_WINDOW_SHARE = 0.6  # for all open files: no compaction can make room for them
_MIN_CHARACTERS = 200
_HEADING = re.compile(r"\[lines (\d+)-\d+ of (\d+)\]\n")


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
