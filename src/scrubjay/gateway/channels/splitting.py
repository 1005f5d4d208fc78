"""Cuts a long reply into messages that a platform accepts. It cuts the tree, so each part's markup is whole."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

from scrubjay.gateway.channels.markup.lines import to_lines, to_plain
from scrubjay.gateway.channels.markup.tree import Node, Span, literal, units

Fits = Callable[[Node], bool]

_THE_END = sys.maxsize

# A place in a tree is an index into its `_outline`, where each leaf's text is followed by one of these.
_BLOCK_END, _HEADING_END, _CELL_END = "\0", "\1", " "


def within(rendered: str, limit: int, max_lines: int | None) -> bool:
    return units(rendered) <= limit and (max_lines is None or rendered.count("\n") < max_lines)


def split(document: Node, fits: Fits) -> Iterator[Node]:
    """A table's header is repeated in each part, and a list keeps its numbers."""
    outline = _outline(document)
    while outline:
        room = _room(document, len(outline), fits)
        if room == 0 and (first := literal(to_plain(document.children[0])).children) != document.children[:1]:
            document = replace(document, children=(*first, *document.children[1:]))  # its markup alone is too much
            outline = _outline(document)
            continue
        end, resume = (room, room) if room == len(outline) else _cut(document, outline, max(room, 1), fits)
        part = _slice(document, 0, end)
        if any(line.marker or line.text.strip() for line in to_lines(part)):
            yield part
        document, outline = _slice(document, resume, _THE_END), outline[resume:]


def _outline(node: Node) -> str:
    if not node.children:
        ends = {"heading": _HEADING_END, "cell": _CELL_END}
        return "" if node.kind == "document" else node.text + ends.get(node.kind, _BLOCK_END)
    text = "".join(map(_outline, node.children))
    return text[:-1] + _BLOCK_END if node.kind == "row" else text


def _room(document: Node, size: int, fits: Fits) -> int:
    """How long a start of it fits. The search begins small, so its cost follows the part and not the whole."""
    low, high = 0, min(512, size)
    while fits(_slice(document, 0, high)):
        if high == size:
            return size
        low, high = high, min(4 * high, size)
    return low + bisect_left(range(low + 1, high), True, key=lambda end: not fits(_slice(document, 0, end)))


def _cut(document: Node, outline: str, room: int, fits: Fits) -> tuple[int, int]:
    """Cuts after a block, else a line, else a word, but not so early that the part is mostly empty."""
    for separator in (_BLOCK_END, "\n\n", "\n", " "):
        at = outline.rfind(separator, max(1, room // 3), room + len(separator))
        end = at + (separator == _BLOCK_END)
        if at > 0 and fits(_slice(document, 0, end)):
            return end, at + len(separator)
    return room, room


def _slice(document: Node, start: int, end: int) -> Node:
    at = 0

    def keep(node: Node) -> Node | None:
        nonlocal at
        first, spans = at, []
        children: list[Node] = []
        for span in node.spans:
            if at >= end:
                break
            if text := span.text[max(0, start - at) : end - at]:
                spans.append(Span(text, span.styles, span.url))
            at += len(span.text)
        at += not node.children
        for place, child in enumerate(node.children):
            if at >= end:
                break
            if at > start and end == _THE_END:  # or each part would cost as much as all that follows it
                children += node.children[place:]
                break
            if kept := keep(child):
                children.append(kept)
            elif node.kind == "row":  # the later cells stay in their columns
                children.append(Node("cell", continued=True))
        if at <= start or first >= end:
            return None
        return replace(node, spans=tuple(spans), children=tuple(children), continued=node.continued or first < start)

    return keep(document) or Node("document")
