"""Finds the tables on a PDF's pages. A PDF has no cells, only text that lines up in columns."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from statistics import median
from typing import NamedTuple

from scrubjay.memory.files.tables import Rows, is_number, table

_MAX_CELL_LINES = 12  # a taller block beside another is a column of prose
_MAX_ROW_GAP = 3  # in line heights
_MAX_WRAP_GAP = 0.3
_MAX_SHORT_LINE = 20  # characters; a column of prose has longer lines
_LIST_MARK = re.compile(r"[(\[]?(?:\d[\d.]*|\w{1,3})[.)\]]")


class Box(NamedTuple):
    """Text and its edges. `top` and `bottom` grow down the page."""

    text: str
    left: float
    right: float
    top: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def gap_to(self, other: "Box") -> float:
        """Sideways. Negative if one is above the other."""
        return max(self.left, other.left) - min(self.right, other.right)

    def joined(self, other: "Box") -> "Box":
        left, right = min(self.left, other.left), max(self.right, other.right)
        return Box(f"{self.text} {other.text}", left, right, min(self.top, other.top), max(self.bottom, other.bottom))


class _Row:
    """Lines that stand side by side. `cells` are their boxes, with those above one another joined."""

    def __init__(self, lines: list[list[Box]]) -> None:
        self.lines, self.cells = lines, list[Box]()
        for box in (box for line in lines for box in line):
            above = (at for at, cell in enumerate(self.cells) if cell.gap_to(box) < 0 and cell.top < box.top)
            at = next(above, len(self.cells))
            self.cells[at : at + 1] = [self.cells[at].joined(box) if at < len(self.cells) else box]
        self.cells.sort(key=lambda cell: cell.left)
        self.top, self.bottom = min(cell.top for cell in self.cells), max(cell.bottom for cell in self.cells)
        self.line_height = lines[0][0].height


def _lone_columns(lines: list[list[Box]]) -> Iterator[list[Box]]:
    """Runs of short lines down the page that are level with other text: a table's column, drawn by itself."""
    stacks: list[list[Box]] = [[]]
    for box, *others in lines:
        if others or (stacks[-1] and (box.bottom <= stacks[-1][-1].bottom or box.gap_to(stacks[-1][-1]) > 0)):
            stacks.append([])
        stacks[-1] += [] if others else [box]
    levels = Counter(round(line[0].bottom) + off for line in lines for off in (-1, 0, 1))
    for stack in stacks:
        is_tall = len(stack) > _MAX_CELL_LINES and median(len(box.text) for box in stack) <= _MAX_SHORT_LINE
        if is_tall or sum(is_number(box.text) for box in stack) > 3:  # so it is not one cell of several lines
            level = [box for box in stack if levels[round(box.bottom)] > 1]
            if len(level) > 0.8 * len(stack):
                yield level


def _row_by_row(lines: list[list[Box]]) -> list[list[Box]]:
    """Some programs draw a table one column after another. This gives its lines as if it were drawn in rows."""
    for column in list(_lone_columns(lines)):
        inside = [column[0].top < line[0].bottom and line[0].top < column[-1].bottom for line in lines]
        rows: list[list[Box]] = []
        for box in sorted((box for line in compress(lines, inside) for box in line), key=lambda box: box.bottom):
            rows += [] if rows and box.bottom - rows[-1][0].bottom < box.height / 3 else [[]]
            rows[-1].append(box)
        if rows:
            first = inside.index(True)
            lines = [line for line, is_inside in zip(lines, inside, strict=True) if not is_inside]
            lines[first:first] = [sorted(row, key=lambda box: box.left) for row in rows]
    return lines


def _wraps_last_cell(row: _Row, line: list[Box]) -> bool:
    above = [cell for cell in row.cells if cell.gap_to(line[0]) < 0]
    is_close = abs(line[0].top - row.bottom) < _MAX_WRAP_GAP * row.line_height
    is_words = len(line) == 1 and not is_number(line[0].text)
    return is_words and is_close and len(row.cells) > 1 and above == row.cells[-1:]


def _rows(lines: list[list[Box]]) -> list[_Row]:
    """A cell's lines are drawn before the next cell, so a line that goes back up the page continues a row."""
    rows: list[_Row] = []
    for line in lines:
        middle, start = (line[0].top + line[0].bottom) / 2, len(rows)
        while start and len(rows) - start <= _MAX_CELL_LINES and rows[start - 1].bottom > middle:
            start -= 1
        if start == len(rows) and rows and _wraps_last_cell(rows[-1], line):
            start -= 1
        beside = [each for row in rows[start:] for each in row.lines]
        is_row = beside and len(rows) - start <= _MAX_CELL_LINES and len(beside) < 100
        if is_row and line[0].right > beside[-1][-1].left and line[0].left > beside[0][0].right:
            rows[start:] = [_Row([*beside, line])]
        else:
            rows.append(_Row([line]))
    return rows


def _runs(rows: list[_Row]) -> Iterator[list[_Row]]:
    """All the rows, with neighbours that may be one table together."""
    run: list[_Row] = []
    for row in rows:
        if run:
            fullest = max(reversed(run[-5:]), key=lambda each: len(each.cells)).cells
            is_near = run[-1].top < row.top < run[-1].bottom + _MAX_ROW_GAP * row.line_height
            fits = len(row.cells) > 1 or sum(cell.gap_to(row.cells[0]) < 0 for cell in fullest) < 2
            if not (len(fullest) > 1 and is_near and fits):
                yield from _trimmed(run)
                run = []
        run.append(row)
    yield from _trimmed(run)


def _trimmed(run: list[_Row]) -> Iterator[list[_Row]]:
    """A short line after a table is not one of its rows."""
    end = max((at + 1 for at, row in enumerate(run) if len(row.cells) > 1), default=0)
    yield from filter(None, (run[:end], run[end:]))


def _columns(run: list[_Row]) -> list[Box] | None:
    """None if the gaps don't line up, as in justified prose."""
    columns: list[Box] = []
    cells = [cell._replace(text="") for row in sorted(run, key=lambda row: -len(row.cells)) for cell in row.cells]
    astride = 0
    for cell in cells:
        match [at for at, column in enumerate(columns) if column.gap_to(cell) < 0]:
            case []:
                columns.append(cell)
            case [at]:
                columns[at] = columns[at].joined(cell)._replace(text="")
            case _:
                astride += 1
    return sorted(columns, key=lambda column: column.left) if 6 * astride < len(cells) else None


def _cells(run: list[_Row], columns: list[Box]) -> Rows:
    rows = [[""] * len(columns) for _ in run]
    for texts, row in zip(rows, run, strict=True):
        for cell in row.cells:
            at = min(range(len(columns)), key=lambda at: columns[at].gap_to(cell))
            texts[at] = f"{texts[at]} {cell.text}".lstrip()
    # A header at the left of its column may not reach over the figures at the right.
    header, unused = rows[0], [not any(column) for column in zip(*rows[1:], strict=True)]
    for at in (at for at in range(len(columns)) if unused[at]):
        unnamed = [to for to in (at + 1, at - 1) if 0 <= to < len(columns) and not header[to] and not unused[to]]
        if unnamed:
            to = min(unnamed, key=lambda to: columns[to].gap_to(columns[at]))
            header[to], header[at] = header[at], ""
    return rows


def _is_table(rows: Rows) -> bool:
    full = [row for row in rows if sum(map(bool, row)) > 1]
    is_list = len(rows[0]) == 2 and all(_LIST_MARK.fullmatch(row[0]) for row in full)
    return len(full) >= (3 if len(rows[0]) == 2 else 2) and not is_list


class _Table(NamedTuple):
    columns: list[Box]
    rows: Rows

    def continues(self, earlier: "_Table") -> bool:
        """Whether it has the same columns, and starts with figures where that one has names."""
        if len(self.columns) != len(earlier.columns):
            return False
        lines_up = all(a.gap_to(b) < 0 for a, b in zip(self.columns, earlier.columns, strict=True))
        first_rows = zip(self.rows[0], earlier.rows[0], strict=True)
        return lines_up and any(is_number(cell) and not is_number(name) for cell, name in first_rows)


class PageWriter:
    """Writes a document's pages in turn. A table that runs on from the page before gets its header again."""

    def __init__(self) -> None:
        self._tables: list[_Table] = []  # of the page before

    def write(self, lines: list[list[Box]]) -> str:
        blocks, before, self._tables = [], self._tables, []
        for run in _runs(_rows(_row_by_row(lines))):
            columns = _columns(run) if len(run) > 1 else None
            if not columns or not _is_table(rows := _cells(run, columns)):
                blocks += [" ".join(box.text for box in line) for row in run for line in row.lines]
                continue
            used = [any(column) for column in zip(*rows, strict=True)]
            rows = [list(compress(row, used)) for row in rows]
            found = _Table(list(compress(columns, used)), rows)
            if not self._tables and (start := next(filter(found.continues, reversed(before)), None)):
                rows.insert(0, start.rows[0])
            self._tables.append(found)
            blocks.append(f"\n{table(rows)}\n")
        return "\n".join(blocks).replace("\n\n\n", "\n\n").strip()
