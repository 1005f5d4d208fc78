"""Reads OpenDocument spreadsheets, which store each cell's text as it is shown."""

from datetime import datetime
from typing import Any
from zipfile import ZipFile

from scrubjay.memory.files.readers.cells import sheet_section, shown
from scrubjay.memory.files.readers.xml_parts import attribute, elements, local_name
from scrubjay.memory.files.tables import Rows, Span, check_size

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


def _count(element: Any, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", 1))


def _text(cell: Any) -> str:
    if (moment := cell.get(f"{_OFFICE}date-value", ""))[:4].isdigit():
        return shown(datetime.fromisoformat(moment))
    for space in cell.iter("{*}s", "{*}tab", "{*}line-break"):
        space.text = " "
    text = " ".join("".join(paragraph.itertext()) for paragraph in cell.iterfind("{*}p"))
    return text or str(cell.get(f"{_OFFICE}value", ""))


def _row(element: Any, y: int, spans: list[Span]) -> list[str]:
    """Files repeat an empty cell to the sheet's edge, so room is made only for cells with text."""
    row: list[str] = []
    x = 0
    for cell in element:
        repeats = _count(cell, "columns-repeated")
        if local_name(cell) == "table-cell" and (text := _text(cell)):
            check_size(y + 1, x + repeats)
            row += [""] * (x - len(row)) + [text] * repeats
            span = Span(y, x, _count(cell, "rows-spanned"), _count(cell, "columns-spanned"))
            spans += [span] if span.height * span.width > 1 else []
        x += repeats
    return row


def read(archive: ZipFile) -> str:
    rows: Rows = []
    spans: list[Span] = []
    sections, hidden_styles, y = [], set(), 0
    for element in elements(archive, "content.xml", "table-properties", "table-row", "table"):
        match local_name(element):
            case "table-properties" if attribute(element, "display") == "false":
                hidden_styles.add(attribute(element.getparent(), "name"))
            case "table-row":
                repeats = _count(element, "rows-repeated")
                if row := _row(element, y, spans):
                    check_size(y + repeats, len(row))
                    rows += [[]] * (y - len(rows)) + [row] * repeats
                y += repeats
            case "table":
                hidden = attribute(element, "style-name") in hidden_styles
                sections.append(sheet_section(attribute(element, "name"), hidden, rows, spans))
                rows, spans, y = [], [], 0
    return "".join(sections).strip()
