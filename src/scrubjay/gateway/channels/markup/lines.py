"""Lays a reply out as lines, for formats that have no nested blocks and no tables."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from scrubjay.gateway.channels.markup.tree import Node, Span, merged

MAX_GRID_WIDTH = 48  # a wider table would wrap on a phone
RULE = "———"

# It may hold brackets in pairs, and doesn't end with the punctuation of its sentence.
_BARE_URL = re.compile(r"(https?://(?:[^\s<>()*|`\\\"]|\([^\s<>()*|`\\\"]*\))+(?<![.,:;!?'\]]))")


@dataclass(frozen=True, slots=True)
class Line:
    """A line on the screen, or a whole code block. With no spans and no marker, it is the gap between two blocks."""

    spans: tuple[Span, ...] = ()
    language: str | None = None  # set for a code block
    heading: int = 0
    quoted: bool = False
    depth: int = 0  # how many lists it is in
    marker: str = ""  # "•" or "3.", on an item's first line

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    @property
    def lead(self) -> str:
        """The indentation and the marker, as text."""
        if self.marker:
            return f"{'   ' * (self.depth - 1)}{self.marker} "
        return "   " * self.depth if self.spans and self.language is None else ""


def bold(spans: Iterable[Span]) -> tuple[Span, ...]:
    return merged(replace(span, styles=span.styles | {"bold"}) for span in spans)


def with_bare_links(spans: Iterable[Span]) -> Iterator[Span]:
    """Makes a link of each address in the text."""
    for span in spans:
        parts = [span.text] if span.url or "code" in span.styles else _BARE_URL.split(span.text)
        yield from (replace(span, text=text, url=text if at % 2 else span.url) for at, text in enumerate(parts))


def with_mail_addresses(spans: Iterable[Span]) -> Iterator[Span]:
    """Writes out `mailto:` links, for a platform that has none."""
    for span in spans:
        if span.url.lower().startswith("mailto:"):
            address = span.url.partition(":")[2]
            span = Span(span.text if span.text == address else f"{span.text} ({address})", span.styles)
        yield span


def to_lines(node: Node) -> list[Line]:
    if node.kind == "pre":
        return [Line(node.spans, language=node.language)] if node.text.strip() else []
    if node.kind == "rule":
        return [Line((Span(RULE),))]
    if node.kind == "table":
        return _table(node)
    if node.spans:
        return [Line(spans, heading=node.number or 0) for spans in _split_lines(node.spans)]
    lines: list[Line] = []
    for block in filter(None, map(to_lines, node.children)):
        lines += [Line(), *block] if lines and node.kind in ("document", "quote") else block
    if node.kind == "quote":
        return [replace(line, quoted=True) for line in lines]
    if node.kind == "item":
        if not node.continued:
            if not lines or lines[0].depth or lines[0].quoted or lines[0].language is not None:
                lines.insert(0, Line())
            lines[0] = replace(lines[0], marker="•" if node.number is None else f"{node.number}.")
        return [replace(line, depth=line.depth + 1) for line in lines]
    return lines


def to_plain(node: Node) -> str:
    """With no markup. A link's address follows its label."""
    return "\n".join(
        ("> " if line.quoted else "") + line.lead + "".join(_with_addresses(line.spans)) for line in to_lines(node)
    )


def _with_addresses(spans: tuple[Span, ...]) -> Iterator[str]:
    for span, following in zip_longest(spans, spans[1:]):
        ends_link = span.url and (following is None or following.url != span.url)
        yield f"{span.text} ({span.url})" if ends_link and span.url.removeprefix("mailto:") != span.text else span.text


def _split_lines(spans: Iterable[Span]) -> list[tuple[Span, ...]]:
    lines: list[list[Span]] = [[]]
    for span in spans:
        first, *others = (replace(span, text=text) for text in span.text.split("\n"))
        lines[-1].append(first)
        lines += [[other] for other in others]
    return [merged(line) for line in lines]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table(table: Node) -> list[Line]:
    """A grid in a code block. If it is too wide for one, or has links, each row lists its cells by name."""
    if not table.children:
        return []
    rows = [row.children for row in (table.header, *table.children) if row]
    widths = [max(_width(cell.text) for cell in column if cell) for column in zip_longest(*rows)]
    linked = any(span.url for row in rows for cell in row for span in cell.spans)
    if not linked and sum(widths) + 2 * (len(widths) - 1) <= MAX_GRID_WIDTH:
        grid = [
            "  ".join(cell.text + " " * (width - _width(cell.text)) for cell, width in zip(row, widths, strict=False))
            for row in rows
        ]
        if table.header:
            grid.insert(1, "  ".join("-" * width for width in widths))
        return to_lines(Node("pre", spans=(Span("\n".join(line.rstrip() for line in grid)),)))
    names = [cell.spans for cell in table.header.children] if table.header else []
    lines: list[Line] = []
    for row in table.children:
        lines += [Line()] if lines else []
        for name, cell in zip_longest(names, row.children):
            if cell and (cell.spans or (name and not cell.continued)):
                lines += map(Line, _split_lines((*bold(name), Span(": "), *cell.spans) if name else cell.spans))
    return lines
