"""A reply as HTML, in the tags that Matrix allows."""

from html import escape

from scrubjay.gateway.channels.markup.tree import Node, Span, Style

_TAGS: dict[Style, str] = {"code": "code", "strike": "del", "italic": "em", "bold": "strong"}


def to_html(node: Node) -> str:
    return _content(node) if node.kind == "document" else _element(node)


def _span(span: Span) -> str:
    text = escape(span.text, quote=False).replace("\n", "<br>")
    for style, tag in _TAGS.items():
        if style in span.styles:
            text = f"<{tag}>{text}</{tag}>"
    return f'<a href="{escape(span.url)}">{text}</a>' if span.url else text


def _content(node: Node) -> str:
    blocks = node.children
    is_lone = [block.kind for block in blocks].count("paragraph") == 1 and blocks[0].kind == "paragraph"
    if is_lone and node.kind in ("document", "item"):  # clients put a margin around <p>
        return _content(blocks[0]) + "".join(map(_element, blocks[1:]))
    return "".join((*map(_span, node.spans), *map(_element, blocks)))


def _element(node: Node) -> str:
    if node.kind == "rule":
        return "<hr>"
    if node.kind == "pre":
        language = f' class="language-{node.language}"' if node.language else ""
        return f"<pre><code{language}>{escape(node.text, quote=False)}</code></pre>"
    content = _content(node)
    if node.kind == "list":
        start = node.children[0].number if node.children else None
        return f"<ul>{content}</ul>" if start is None else f'<ol start="{start}">{content}</ol>'
    if node.kind == "table":
        cells = "".join(f"<th>{_content(cell)}</th>" for cell in node.header.children) if node.header else ""
        return f"<table>{cells and f'<thead><tr>{cells}</tr></thead>'}<tbody>{content}</tbody></table>"
    tags = {"heading": f"h{node.number}", "quote": "blockquote", "item": "li", "row": "tr", "cell": "td"}
    tag = tags.get(node.kind, "p")
    return f"<{tag}>{content}</{tag}>"
