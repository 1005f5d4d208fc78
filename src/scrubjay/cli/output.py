"""What commands print. Results go to stdout and all else to stderr, and no control character gets through."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TextIO

from scrubjay.cli.errors import UsageError
from scrubjay.domain.errors import ScrubjayError

# C0 and C1 controls but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MIN_COLUMN_WIDTH = 12


def _visible(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def printable(text: str) -> str:
    """The text with each control character made visible, so that it can neither drive the terminal nor hide."""
    return _CONTROLS.sub(_visible, text.replace("\r\n", "\n"))


def say(text: str) -> None:
    print(printable(text))


def note(text: str) -> None:
    with suppress(OSError):  # a broken stderr must not stop the command
        print(printable(text), file=sys.stderr)


def flush(stream: TextIO) -> None:
    """What can't be written is dropped, or Python would fail on it again at exit, and change the status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def print_json(value: object, indent: int | None = 2) -> None:
    import json

    # JSON escapes C0 controls itself. The rest can only stand inside strings, where an escape means the same.
    text = json.dumps(value, indent=indent, ensure_ascii=(sys.stdout.encoding or "utf-8").lower() != "utf-8")
    print(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text), flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    """One line to a row. On a terminal, long text is cut to fit; ids never are. With no rows, notes `empty`."""
    import shutil

    from rich.cells import cell_len, set_cell_size

    lines = [[header.upper() for header in headers], *([_cell(value) for value in row] for row in rows)]
    if len(lines) == 1:
        note(empty)
        return
    widths = [max(cell_len(cell) for cell in column) for column in zip(*lines, strict=True)]
    if sys.stdout.isatty():
        _shrink(widths, lines[0], shutil.get_terminal_size().columns)
    for line in lines:
        cells = (
            set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 1) + "…"
            for cell, width in zip(line, widths, strict=True)
        )
        print("  ".join(cells).rstrip())


def print_list(
    items: object, as_json: bool, headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None."
) -> None:
    """Prints `items` as JSON, or else `rows` as a table."""
    print_json(items) if as_json else print_table(headers, rows, empty)


def print_fields(fields: Mapping[str, object]) -> None:
    """One name and value to a line. Empty values are left out."""
    import shutil
    import textwrap

    width = max(map(len, fields)) + 2
    room = max(shutil.get_terminal_size().columns - width, 40) if sys.stdout.isatty() else sys.maxsize
    for name, value in fields.items():
        text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
        lines = [part for line in text.splitlines() for part in textwrap.wrap(line, room, break_on_hyphens=False)]
        for index, line in enumerate(lines):
            say(f"{'' if index else name:<{width}}{line}")


def confirm(question: str) -> None:
    """Raises unless the user says yes."""
    if not sys.stdin.isatty():
        raise UsageError(f"{question} Pass --yes if so.")
    print(printable(question), "[y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ScrubjayError("Nothing was changed.")


def local_time(moment: str | None, *, with_zone: bool = False) -> str:
    """An ISO 8601 time from the server, to the minute, in the user's zone."""
    from datetime import UTC, datetime

    if not moment:
        return ""
    parsed = datetime.fromisoformat(moment)
    local = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).astimezone()
    return local.strftime("%Y-%m-%d %H:%M %Z" if with_zone else "%Y-%m-%d %H:%M")


def _cell(value: object) -> str:
    return "" if value is None else printable(" ".join(str(value).split()))


def _shrink(widths: list[int], headers: list[str], room: int) -> None:
    flexible = [index for index, header in enumerate(headers) if header != "ID"]
    while flexible and sum(widths) + 2 * (len(widths) - 1) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _MIN_COLUMN_WIDTH:
            return
        widths[widest] -= 1
