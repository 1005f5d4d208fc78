"""Reads CSV and TSV, with whichever separator they have."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from scrubjay.memory.files.tables import Rows, sheet

_SEPARATORS = "\t;,|"  # the first wins a tie, since a decimal comma can be as regular as the separator
_DECLARED = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)  # Excel's hint


def _rows(text: str, separator: str, limit: int | None = None) -> Rows:
    try:
        return list(
            islice(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True), limit)
        )
    except csv.Error:  # a stray quotation mark, which must not swallow the rows after it
        lines = islice(io.StringIO(text), limit)
        return [
            line.split(separator) if line.count('"') % 2 else next(csv.reader([line], delimiter=separator))
            for line in lines
        ]


def _regularity(text: str, separator: str) -> float:
    """The share of the first rows the separator cuts into the same number of cells."""
    widths = Counter(len(row) for row in _rows(text, separator, 100) if row)
    best = max((count for width, count in widths.items() if width > 1), default=0)
    return best / (widths.total() or 1) if separator == "," or 4 * best > widths[1] else 0


def read(text: str) -> str:
    csv.field_size_limit(2**31 - 1)  # the file's size is limit enough
    if declared := _DECLARED.match(text):
        return sheet(_rows(text[declared.end() :], declared[1]))
    start = text[:200_000]
    return sheet(_rows(text, max(_SEPARATORS, key=lambda separator: _regularity(start, separator))))
