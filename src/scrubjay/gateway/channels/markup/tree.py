"""Parses a reply's Markdown. Every format is written from the tree, so text never turns into markup."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.tree import SyntaxTreeNode

Style = Literal["bold", "italic", "strike", "code"]
Kind = Literal["document", "paragraph", "heading", "pre", "rule", "quote", "list", "item", "table", "row", "cell"]

MAX_URL = 500  # a longer one is shown as text, which can be cut
MAX_HEADER = 300  # a longer header of a table is an ordinary row, and so isn't repeated in each message
MAX_DEPTH = 6  # of quotes and lists
_PARSER_DEPTH = 60

_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
_AFTER_SCHEME = re.compile(r"://[\w./%#=?+~:-]*(?<![_~.])")
_TIMES = re.compile(r"(?<=[A-Za-z0-9)])\*(?=[A-Za-z0-9(])|(?<=[0-9])\*\*(?=[0-9])")
_MARKUP = re.compile(r"[\\`*_~\[\]<>&#|+.)-]")
_LINKABLE = re.compile(r"https?://[^\s/]|mailto:\S", re.IGNORECASE)  # other schemes can mention people or run code


@dataclass(frozen=True, slots=True)
class Span:
    text: str
    styles: frozenset[Style] = frozenset()
    url: str = ""


@dataclass(frozen=True, slots=True)
class Node:
    """A paragraph, heading, cell or `pre` has spans. The other kinds have children."""

    kind: Kind
    children: tuple["Node", ...] = ()
    spans: tuple[Span, ...] = ()
    number: int | None = None  # a heading's level, or an item's place in a numbered list
    language: str = ""  # of a `pre`
    header: "Node | None" = None  # a table's first row
    continued: bool = False  # it began in an earlier message

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def units(text: str) -> int:
    """Length in UTF-16 code units, which is how the platforms count."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without `reference`, a line such as "[1]: https://example.com" stays in sight.
    parser = MarkdownIt("js-default", {"maxNesting": _PARSER_DEPTH}).disable("reference")
    parser.inline.ruler.before("emphasis", "as_written", _as_written)
    return parser


def _as_written(state: "StateInline", silent: bool) -> bool:
    """Keeps the underscores in a bare address, and the asterisks in a sum such as 2*3*4, from becoming emphasis."""
    place = state.src, state.pos, state.posMax
    if (found := _AFTER_SCHEME.match(*place) or _TIMES.match(*place)) is None:
        return False
    state.pending += "" if silent else found[0]
    state.pos = found.end()
    return True


def parse(markdown: str) -> Node:
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(markdown)
    inline = (child for token in tokens for child in token.children or ())
    if any(token.level >= _PARSER_DEPTH - 1 for token in (*tokens, *inline)):  # the parser drops what lies deeper
        return literal(markdown)
    document = Node("document", tuple(_blocks(SyntaxTreeNode(tokens).children, 0)))
    return document if has_text(document) else literal(markdown)  # an answer such as "42." is an empty list


def escaped(text: str) -> str:
    """The Markdown that shows the text as it is."""
    return _MARKUP.sub(r"\\\g<0>", text)


def literal(text: str) -> Node:
    return Node("document", (Node("paragraph", spans=(Span(text.strip()),)),) if text.strip() else ())


def has_text(node: Node) -> bool:
    return bool(node.text.strip()) or any(map(has_text, (*node.children, *filter(None, [node.header]))))


def _blocks(nodes: Iterable["SyntaxTreeNode"], depth: int) -> Iterator[Node]:
    for node in nodes:
        if node.type in ("fence", "code_block"):
            language = re.match(r"[\w+#-]{1,30}(?!\S)|", node.info.strip(), re.ASCII)
            if code := node.content.strip("\n").rstrip():
                yield Node("pre", spans=(Span(code),), language=language[0] if language else "")
        elif node.type == "paragraph":
            yield Node("paragraph", spans=_spans(node))
        elif node.type == "heading":
            yield Node("heading", spans=_spans(node), number=int(node.tag[1]))
        elif node.type == "hr":
            yield Node("rule")
        elif node.type == "table":
            yield _table(node)
        elif depth >= MAX_DEPTH:
            yield from _blocks(node.children, depth)
        elif node.type == "blockquote":
            yield Node("quote", tuple(_blocks(node.children, depth + 1)))
        else:
            start = int(node.attrs.get("start", 1)) if node.type == "ordered_list" else None
            items = (
                Node("item", tuple(_blocks(item.children, depth + 1)), number=None if start is None else start + place)
                for place, item in enumerate(node.children)
            )
            yield Node("list", tuple(items))


def _table(node: "SyntaxTreeNode") -> Node:
    header, *rows = (
        Node("row", tuple(Node("cell", spans=_spans(cell)) for cell in row.children))
        for section in node.children
        for row in section.children
    )
    size = sum(len(span.text) + len(span.url) for cell in header.children for span in cell.spans)
    if rows and size + len(header.children) <= MAX_HEADER:
        return Node("table", tuple(rows), header=header)
    return Node("table", (header, *rows))


def _spans(block: "SyntaxTreeNode") -> tuple[Span, ...]:
    return merged(_inline(block, frozenset(), ""))


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Joins neighbours that look alike."""
    runs = groupby((span for span in spans if span.text), lambda span: (span.styles, span.url))
    return tuple(Span("".join(span.text for span in run), *look) for look, run in runs)


def _inline(parent: "SyntaxTreeNode", styles: frozenset[Style], url: str) -> Iterator[Span]:
    for node in parent.children:
        if node.type in ("softbreak", "hardbreak"):  # in a chat, a line break is meant
            yield Span("\n", styles, url)
        elif node.type == "code_inline":
            yield Span(node.content, styles | {"code"}, url)
        elif node.type in ("link", "image"):
            target = str(node.attrs.get("href") or node.attrs.get("src") or "")
            linked = target if len(target) <= MAX_URL and _LINKABLE.match(target) else ""
            label = list(_inline(node, styles, url or linked))
            shown = "".join(span.text for span in label).strip()
            yield from label if shown else [Span(target, styles, url or linked)]
            if target and not linked and shown not in ("", target):
                yield Span(f" ({target})", styles, url)
        elif node.type in _STYLES:
            yield from _inline(node, styles | {_STYLES[node.type]}, url)
        elif node.type == "inline":
            yield from _inline(node, styles, url)
        else:
            yield Span(node.content, styles, url)
