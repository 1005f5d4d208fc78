"""A reply as Slack's rich text. Its mrkdwn has no way to escape an asterisk, and no lists."""

from scrubjay.domain.records import Json
from scrubjay.gateway.channels.markup.lines import Line, bold, to_lines, with_bare_links
from scrubjay.gateway.channels.markup.tree import Node, Span, merged

_SECTION = "rich_text_section"


def to_rich_text(node: Node) -> Json:
    groups: list[tuple[Line, list[Span]]] = []  # the lines that share an element, after the first of them
    for line in to_lines(node):
        spans = bold(line.spans) if line.heading else line.spans
        if groups and _shares_element(groups[-1][0], line):
            groups[-1][1].extend([Span("\n"), *spans])
        else:
            groups.append((line, list(spans)))
    elements: list[Json] = []
    for line, group in groups:
        border = {"border": 1} if line.quoted else {}
        if line.language is not None:
            elements.append({"type": "rich_text_preformatted", "elements": list(map(_part, group)), **border})
        elif line.marker:
            _add_item(elements, line, {"type": _SECTION, "elements": _parts(group or [Span(" ")])}, border)
        elif group:
            elements.append({"type": "rich_text_quote" if line.quoted else _SECTION, "elements": _parts(group)})
    return {"type": "rich_text", "elements": elements}


def _shares_element(first: Line, line: Line) -> bool:
    if line.marker or line.language is not None or first.language is not None:
        return False
    return (first.quoted, first.depth) == (line.quoted, line.depth)


def _add_item(elements: list[Json], line: Line, item: Json, border: Json) -> None:
    style = "bullet" if line.marker == "•" else "ordered"
    kind = {"type": "rich_text_list", "style": style, "indent": line.depth - 1, **border}
    if elements and {key: value for key, value in elements[-1].items() if key not in ("elements", "offset")} == kind:
        elements[-1]["elements"].append(item)
    else:
        offset = {"offset": max(0, int(line.marker[:-1]) - 1)} if style == "ordered" else {}
        elements.append({**kind, **offset, "elements": [item]})


def _parts(spans: list[Span]) -> list[Json]:
    return list(map(_part, merged(with_bare_links(spans))))


def _part(span: Span) -> Json:
    part = {"type": "link", "url": span.url} if span.url else {"type": "text"}
    return {**part, "text": span.text, **({"style": dict.fromkeys(sorted(span.styles), True)} if span.styles else {})}
