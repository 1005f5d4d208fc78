"""A reply as Telegram's plain text with entities. Telegram parses nothing, so nothing needs escaping."""

from scrubjay.domain.records import Json
from scrubjay.gateway.channels.markup.lines import bold, to_lines, with_mail_addresses
from scrubjay.gateway.channels.markup.tree import Node, Span, units

_TYPES = {"bold": "bold", "italic": "italic", "strike": "strikethrough"}


def to_entities(node: Node) -> tuple[str, list[Json]]:
    texts: list[str] = []
    entities: list[Json] = []
    quote: Json | None = None
    at = 0

    def write(text: str, *marks: Json) -> None:
        nonlocal at
        if text.strip():
            entities.extend({**mark, "offset": at, "length": units(text)} for mark in marks)
        texts.append(text)
        at += units(text)

    for number, line in enumerate(to_lines(node)):
        write("\n" if number else "")
        if not line.quoted:
            quote = None
        elif quote is None and (line.spans or line.marker):
            entities.append(quote := {"type": "blockquote", "offset": at})
        write(line.lead)
        if line.language is not None:
            write(line.text, {"type": "pre", **({"language": line.language} if line.language else {})})
        else:
            for span in with_mail_addresses(bold(line.spans) if line.heading else line.spans):
                write(span.text, *_marks(span))
        if quote:
            quote["length"] = at - quote["offset"]
    return "".join(texts), entities


def _marks(span: Span) -> list[Json]:
    linked = bool(span.url)
    if "code" in span.styles and not linked:
        return [{"type": "code"}]  # it can't be combined with another style
    marks: list[Json] = [{"type": name} for style, name in _TYPES.items() if style in span.styles]
    return [*marks, {"type": "text_link", "url": span.url}] if linked else marks
