"""A reply in Discord's own Markdown, with all text escaped."""

import re
from dataclasses import replace

from scrubjay.gateway.channels.markup.lines import Line, bold, to_lines, with_bare_links, with_mail_addresses
from scrubjay.gateway.channels.markup.tree import Node, Span, Style, merged

_GAP = "\u200b"  # has no width, and keeps two markers apart
_MARKERS: dict[Style, str] = {"italic": "*", "bold": "**", "strike": "~~"}
_SPECIAL = re.compile(r"[\\*~`|\[\]]|<(?!\s)|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_OPENS_BLOCK = re.compile(r"^(\s*)(?=[>#-])|^(\s*\d+)(?=\.(?:\s|$))")


def to_markdown(node: Node) -> str:
    return "\n".join(
        ("> " if line.quoted else "") + text for line in to_lines(node) for text in _line(line).split("\n")
    )


def _line(line: Line) -> str:
    if line.language is not None:
        return f"```{line.language}\n{_split_backticks(line.text)}\n```"
    is_heading = 0 < line.heading <= 3 and not line.depth and bool(line.text.strip())
    spans = bold(line.spans) if line.heading and not is_heading else line.spans
    text = ""
    for written in map(_span, merged(with_bare_links(with_mail_addresses(spans)))):
        text += (_GAP if text.endswith(("*", "~", "`")) and written.startswith(("*", "~", "`")) else "") + written
    text = _OPENS_BLOCK.sub(lambda found: f"{found[0]}\\", text)
    if is_heading:
        return f"{'#' * line.heading} {text}"
    if line.marker:
        return f"{'  ' * (line.depth - 1)}{line.marker.replace('•', '-')} {text or _GAP}"
    return "  " * line.depth + text if text else ""


def _split_backticks(code: str) -> str:
    """Code has no escapes, so a run of backticks in it would end it."""
    return re.sub("`(?=`)", f"`{_GAP}", code)


def _span(span: Span) -> str:
    if not (core := span.text.strip()):
        return span.text
    before, _, after = span.text.partition(core)  # a marker beside a space doesn't count
    escaped = _SPECIAL.sub(r"\\\g<0>", core)
    if span.url:
        address = re.sub(r"[*()<>|`\\]|~(?=~)", lambda found: f"%{ord(found[0]):X}", span.url)
        if core == span.url:
            escaped = f"<{address}>"
        elif escaped == core and "://" not in core:
            escaped = f"[{core}](<{address}>)"
        else:  # a label can hold neither escapes nor an address
            return f"{before}{_span(replace(span, text=core, url=''))} (<{address}>){after}"
    elif "code" in span.styles:
        return f"{before}`` {_split_backticks(core)} ``{after}" if "`" in core else f"{before}`{core}`{after}"
    for style, marker in _MARKERS.items():
        if style in span.styles:
            escaped = f"{marker}{escaped}{marker}"
    return before + escaped + after
