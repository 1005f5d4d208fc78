"""Reads Excel's XLSX files."""

import io
import posixpath
from functools import cache
from typing import Any, NamedTuple
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from scrubjay.memory.files.readers.cells import BUILT_IN_FORMATS, sheet_section, shown
from scrubjay.memory.files.readers.xml_parts import attribute, elements
from scrubjay.memory.files.tables import Rows, Span, check_size

Cell = tuple[int, int]  # row and column


class _Details(NamedTuple):
    """What calamine doesn't tell of a sheet's cells."""

    number_formats: dict[Cell, str]
    formulas: dict[Cell, str]  # those with no stored result, as in a file that a script wrote


def _number_formats(archive: ZipFile, part: str | None) -> dict[str, str]:
    """By the number of the style that has them."""
    codes, styles = dict(BUILT_IN_FORMATS), []
    for group in elements(archive, part, "numFmts", "cellXfs") if part else ():
        codes |= {int(each.get("numFmtId")): each.get("formatCode", "") for each in group.iterfind("{*}numFmt")}
        styles += [int(each.get("numFmtId", 0)) for each in group.iterfind("{*}xf")]
    return {str(index): codes[id] for index, id in enumerate(styles) if codes.get(id, "General") != "General"}


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1


def _details(archive: ZipFile, part: str, formats: dict[str, str]) -> _Details:
    """Also checks the sheet's size, before calamine makes room for every cell up to the farthest."""
    details, row, width = _Details({}, {}), -1, 0
    for element in elements(archive, part, "row"):
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            column = _column(name.rstrip("0123456789")) if (name := cell.get("r")) else column + 1
            if not len(cell):
                continue
            width = max(width, column + 1)
            check_size(row + 1, width)
            if code := formats.get(cell.get("s")):
                details.number_formats[row, column] = code
            if cell[0].tag.endswith("}f") and cell.get("t") != "str" and not cell.findtext("{*}v"):
                details.formulas[row, column] = f"={cell[0].text or '(formula)'}"
    return details


def read(raw: bytes, archive: ZipFile) -> str:
    names = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    targets = {
        each.get("Id"): posixpath.normpath(posixpath.join("/xl", each.get("Target")))[1:].lower()
        for each in elements(archive, names["xl/_rels/workbook.xml.rels"], "Relationship")
    }
    listed = elements(archive, names["xl/workbook.xml"], "sheet")
    parts = {each.get("name"): targets.get(attribute(each, "id"), "") for each in listed}
    formats = _number_formats(archive, names.get("xl/styles.xml"))
    workbook, sections = CalamineWorkbook.from_filelike(io.BytesIO(raw)), []
    for about in workbook.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        details = _details(archive, names[parts[about.name]], formats)
        sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
        stored: Any = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows: Rows = [
            [
                value.value if isinstance(value, CellError) else shown(value, details.number_formats.get((y, x), ""))
                for x, value in enumerate(values)
            ]
            for y, values in enumerate(stored)
        ]
        for (y, x), formula in details.formulas.items():
            rows += [[] for _ in range(y + 1 - len(rows))]
            rows[y] += [""] * (x + 1 - len(rows[y]))
            rows[y][x] = formula
        spans = [Span(y, x, bottom - y + 1, right - x + 1) for (y, x), (bottom, right) in sheet.merged_cell_ranges]
        sections.append(sheet_section(about.name, about.visible != SheetVisibleEnum.Visible, rows, spans))
    return "".join(sections).strip()
