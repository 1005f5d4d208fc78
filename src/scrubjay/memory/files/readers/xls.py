"""Reads Excel's older XLS files. Unlike calamine, xlrd tells their number formats."""

import io
from datetime import timedelta
from typing import Any

import xlrd

from scrubjay.memory.files.readers.cells import sheet_section, shown
from scrubjay.memory.files.tables import Span

_LAST_DAY = 2_957_000  # in the year 9999 or just before


def _cell(book: Any, cell: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return shown(bool(cell.value))
    if cell.ctype not in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return str(cell.value)
    style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
    code = (style and style.format_str) or ""
    if cell.ctype == xlrd.XL_CELL_NUMBER or not 0 <= cell.value < _LAST_DAY:
        return shown(cell.value, code)
    if code.lower().startswith(("[h", "[m", "[s")):
        return shown(timedelta(days=cell.value))
    moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
    return shown(moment.time() if cell.value < 1 else moment)


def read(raw: bytes) -> str:
    book = xlrd.open_workbook(file_contents=raw, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    sections = []
    for sheet in book.sheets():
        rows = [[_cell(book, cell) for cell in row] for row in sheet.get_rows()]
        spans = [Span(top, left, bottom - top, right - left) for top, bottom, left, right in sheet.merged_cells]
        sections.append(sheet_section(sheet.name, bool(sheet.visibility), rows, spans))
    return "".join(sections).strip()
