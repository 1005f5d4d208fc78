"""Writes the cells of any format as a Markdown table, whose header `chunks` can repeat."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from scrubjay.domain.errors import TooLarge

MAX_CELLS = 10_000_000
_MAX_TITLE_ROWS = 20
_MAX_REPEATED_CHARS = 200
_NUMBER = re.compile(r"\W*\d[\d\W]*")  # also a date or a time
_YEAR = re.compile(r"(19|20)\d\d([-/]\d\d(-01)?)?")  # or a month: the figures that head columns

Rows = list[list[str]]


class Span(NamedTuple):
    """Merged cells, counted from 0."""

    row: int
    column: int
    height: int
    width: int


class _Repeated(str):
    """The text of a merged cell, in a place other than its first."""

    __slots__ = ()


def check_size(height: int, width: int) -> None:
    if height * width > MAX_CELLS:
        raise TooLarge(
            f"A table is too large: {height:,} rows by {width:,} columns, and the limit is {MAX_CELLS:,} cells. "
            "Split it, or delete stray cells far from the rest."
        )


def is_number(cell: str) -> bool:
    return len(cell) < 40 and _NUMBER.fullmatch(cell) is not None


def _grid(rows: Rows, spans: Iterable[Span]) -> Rows:
    """Rows of one width, with merged cells filled in."""
    width = max((at + 1 for row in rows for at, cell in enumerate(row) if cell), default=0)
    check_size(len(rows), width)
    rows = [[" ".join(cell.split()) for cell in row[:width]] + [""] * (width - len(row)) for row in rows]
    for top, left, height, across in spans:
        if top < len(rows) and left < width and 0 < len(text := rows[top][left]) <= _MAX_REPEATED_CHARS:
            repeated = _Repeated(text)
            for row in rows[top : top + height]:
                if row is rows[top] or any(row):
                    row[left : left + across] = [cell or repeated for cell in row[left : left + across]]
    return rows


def _own(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell and not isinstance(cell, _Repeated)]


def _header_index(rows: Rows) -> int:
    """Titles and notes above the header fill few of the columns."""
    top = rows[:_MAX_TITLE_ROWS]
    widest = max(len(_own(row)) for row in top)
    for index, row in enumerate(top):
        filled = sum(map(bool, row))
        is_title = widest > 1 and len(_own(row)) == 1 and row[0]
        if not is_title and (2 * filled > widest or (2 * filled == widest and not row[0])):
            # A row of figures is data, so the rows above it are just sparse.
            wide = [at for at in range(index) if len(_own(top[at])) > 1]
            is_data = any(is_number(cell) and not _YEAR.fullmatch(cell) for cell in row)
            return wide[0] if wide and is_data else index
    return 0


def _has_second_header_row(first: list[str], second: list[str], data: list[str]) -> bool:
    """Whether `first` names groups of columns, as a year does above its quarters, or `second` gives their units."""
    grouped = {n for at, cell in enumerate(first) if isinstance(cell, _Repeated) for n in (at - 1, at)}
    if grouped:
        # A group of one column has a name in both rows. Then it takes words above figures to tell them from data.
        are_names = len(set(second)) == len(second) and not any(map(is_number, second))
        heads_figures = are_names and any(second[at] and is_number(data[at]) for at in grouped)
        return heads_figures or not _own([below for at, below in enumerate(second) if at not in grouped and first[at]])
    units = [(cell, below) for cell, below in zip(second, data, strict=True) if cell]
    return not second[0] and all(is_number(below) and not is_number(cell) for cell, below in units)


def _as_groups(row: list[str]) -> list[str] | None:
    """CSV has no merged cells, so there the names of groups of columns stand apart, each above its first."""
    if len(_own(row)) < 2 or any(a and b for a, b in pairwise(row)):
        return None
    groups = row[:1]
    for cell in row[1:]:
        groups.append(cell or groups[-1])
    return groups


def _stacked(above: list[str], below: list[str]) -> list[str]:
    return [" ".join(dict.fromkeys(pair)).strip() for pair in zip(above, below, strict=True)]


def _line(row: Sequence[str]) -> str:
    if len(own := _own(row)) == 1 and all(cell == own[0] for cell in row):  # merged across the whole table
        row = [own[0], *[""] * (len(row) - 1)]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"


def _markdown(rows: Rows) -> str:
    """Rows and columns that hold nothing are left out."""
    if not (used := sorted({at for row in rows for at, cell in enumerate(row) if cell and type(cell) is str})):
        return ""
    rows = [[row[at] for at in used] for row in rows if any(row)]
    at = _header_index(rows)
    titles, header, body = [" ".join(_own(row)) for row in rows[:at]], rows[at], rows[at + 1 :]
    if len(body) > 1 and _has_second_header_row(header, *body[:2]):
        header = _stacked(header, body.pop(0))
    elif at and (groups := _as_groups(rows[at - 1])):
        header, titles = _stacked(groups, header), titles[:-1]
    lines = [_line(header), _line(["---"] * len(header)), *map(_line, body)]
    return "\n\n".join([*filter(None, titles), "\n".join(lines)])


def table(rows: Rows, spans: Iterable[Span] = ()) -> str:
    return _markdown(_grid(rows, spans))


def _starts_table(last: list[str], following: Rows) -> bool:
    """After an empty row, words in every column that held figures are a new header."""
    row = next((row for row in following if len(_own(row)) > 1), [])
    below_figures = [cell for above, cell in zip(last, row, strict=False) if cell and is_number(above)]
    return bool(below_figures) and not any(map(is_number, row)) and all(len(cell) > 1 for cell in below_figures)


def sheet(rows: Rows, spans: Iterable[Span] = ()) -> str:
    """Like `table`, for cells that may be several tables below one another."""
    rows, starts, last = _grid(rows, spans), [0], -1
    for index, row in enumerate(rows):
        if any(row):
            if starts[-1] < last < index - 1 and _starts_table(rows[last], rows[index : index + 3]):
                starts.append(index)
            last = index
    return "\n\n".join(_markdown(rows[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True))
