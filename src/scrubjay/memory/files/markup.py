"""Reads HTML as Markdown."""

import re
from typing import Any

from bs4 import BeautifulSoup, Declaration, ProcessingInstruction, Tag
from markdownify import MarkdownConverter

from scrubjay.memory.files.tables import Rows, Span, check_size, table

# The elements whose end tags may be left out: what each start tag ends, and the containers that it can't reach out of.
_CELLS, _SECTIONS = {"td", "th"}, {"thead", "tbody", "tfoot"}
_ENDS = {
    "li": ({"li"}, {"ul", "ol", "menu", "table"}),
    "option": ({"option"}, {"select", "datalist"}),
    "tr": ({"tr"}, {"table"}),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl", "table"})),
    **dict.fromkeys(_CELLS, (_CELLS, {"table"})),
    **dict.fromkeys(_SECTIONS, ({*_SECTIONS, "tr"}, {"table"})),
    **dict.fromkeys(("p", "div", "ul", "ol", "dl", "table", "pre", *(f"h{n}" for n in range(1, 7))), ({"p"}, _CELLS)),
}
# markdownify would run the text of these into their neighbours'.
_BLOCKS = ["address", "aside", "center", "details", "footer", "header", "main", "nav", "option", "summary", "title"]
_MAX_SPAN = 1000


class Page(BeautifulSoup):
    """Ends paragraphs, items, rows and cells where a browser does. Python's parser puts each inside the one before."""

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name in _ENDS:
            ends, containers = _ENDS[name]
            for tag in self.tagStack[::-1]:
                if tag.name in containers:
                    break
                if tag.name in ends:
                    self.handle_endtag(tag.name)
        return super().handle_starttag(name, *args, **kwargs)


def _own(element: Tag, names: set[str]) -> list[Tag]:
    """The outermost elements of those names, leaving out the tables inside."""
    found, waiting = [], element.contents[::-1]
    while waiting:
        if isinstance(child := waiting.pop(), Tag) and child.name != "table":
            if child.name in names:
                found.append(child)
            else:
                waiting += child.contents[::-1]
    return found


def _rows(element: Tag) -> list[list[Tag]]:
    return [_own(row, _CELLS) for row in _own(element, {"tr"})]


def _unwrap_layout(element: Tag) -> None:
    """Emails and old pages place their text with tables that hold no data."""
    rows = _rows(element)
    is_grid = len(rows) > (2 if element.find("table") else 1) and max(map(len, rows)) > 1
    has_header = any(cell.name == "th" for row in rows for cell in row)
    if element.get("role") == "presentation" or not (is_grid or has_header):
        for part in (element, *_own(element, {"tr"}), *(cell for row in rows for cell in row)):
            part.name = "div"


def _span(cell: Tag, name: str) -> int:
    value = str(cell.get(name, ""))[:9]
    return min(max(int(value), 1), _MAX_SPAN) if value.isdecimal() else 1


class _Converter(MarkdownConverter):
    """markdownify moves the cells after a `rowspan` to the left, and leaves a header without `th` empty."""

    def __init__(self, page: Tag) -> None:
        super().__init__(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
        self._cells = {id(cell): "" for each in page.find_all("table") for row in _rows(each) for cell in row}

    def convert_td(self, cell: Tag, text: str, parent_tags: set[str]) -> str:
        if id(cell) not in self._cells:  # it is in no row of a table
            return f" {text} "
        self._cells[id(cell)] = text
        return ""

    convert_th = convert_td

    def convert_tr(self, row: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\n{text}\n"

    def convert_table(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """`text` is what stands outside the cells, such as the caption."""
        rows: Rows = []
        spans, free_from = [], dict[int, int]()  # for each column, the first row that no cell above reaches into
        for y, cells in enumerate(_rows(element)):
            rows.append(row := list[str]())
            for cell in cells:
                while free_from.get(len(row), 0) > y:
                    row.append("")
                span = Span(y, len(row), _span(cell, "rowspan"), _span(cell, "colspan"))
                check_size(y + 1, span.column + span.width)
                spans += [span] if span.height * span.width > 1 else []
                free_from |= dict.fromkeys(range(span.column, span.column + span.width), y + span.height)
                row += [self._cells.pop(id(cell), ""), *[""] * (span.width - 1)]
        if parent_tags & _CELLS:
            return f" {text} {'; '.join(', '.join(filter(None, row)) for row in rows)} "
        return f"\n\n{text.strip()}\n\n{table(rows, spans)}\n\n" if text.strip() else f"\n\n{table(rows, spans)}\n\n"


def markdown(page: Tag) -> str:
    for node in page.find_all(string=lambda text: isinstance(text, Declaration | ProcessingInstruction)):
        node.extract()
    for block in page.find_all(_BLOCKS):
        block.name = "div"
    for raised in page.find_all("sup"):
        raised.insert(0, "^")  # or 10³ would read 103
    for element in page.find_all("table"):
        _unwrap_layout(element)
    try:
        text: str = _Converter(page).convert_soup(page)
    except RecursionError:
        text = page.get_text("\n")
    return re.sub(r"\]\(data:[^)]*\)", "]()", text).strip()
