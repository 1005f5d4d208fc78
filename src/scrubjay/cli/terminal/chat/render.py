"""Renderables for the chat: Markdown, diffs and the left margin."""

import re

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.segment import Segment
from rich.syntax import Syntax
from rich.text import Text

from scrubjay.cli.output import printable

ACCENT = "blue"

# With HTML on, `List<T>` would be taken for a tag and dropped.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


class Margin:
    """Indents content behind a mark. All output passes through here, so it also escapes control characters."""

    def __init__(self, content: RenderableType, mark: str = "  ", style: str = "none", last: int = 0) -> None:
        self._content, self._mark, self._style, self._last = content, mark, style, last

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        inner = options.update(width=max(options.max_width - len(self._mark), 8), height=None)
        lines = [_trimmed(line) for line in console.render_lines(self._content, inner, pad=False)]
        while lines and not lines[0]:
            del lines[0]
        while len(lines) > 1 and not lines[-1]:
            del lines[-1]
        marks = [Segment(self._mark, console.get_style(self._style)), *[Segment(" " * len(self._mark))] * len(lines)]
        for mark, line in list(zip(marks, lines, strict=False))[-self._last :]:
            yield from (mark, *line, Segment.line())


def _trimmed(line: list[Segment]) -> list[Segment]:
    """Without the padding, which would be copied with the text and would wrap when the window narrows."""
    segments = [Segment(printable(segment.text), segment.style) for segment in line]
    while segments and not segments[-1].text.strip():
        segments.pop()
    return [*segments[:-1], Segment(segments[-1].text.rstrip(), segments[-1].style)] if segments else []


def plain(text: str, style: str = "none") -> Text:
    return Text(printable(text), style, overflow="fold", tab_size=4)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain, "bold")


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        yield Margin(Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, background_color="default"))


class ChatMarkdown(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading, "fence": _Code, "code_block": _Code}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # a link's address is shown, never hidden behind its text
        self.parsed = _PARSER.parse(printable(text))
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":  # in a chat, a new line means one
                token.type = "hardbreak"


def diff(text: str, limit: int | None = None) -> Group:
    lines = text.split("\n")
    shown: list[RenderableType] = [
        plain(line, "dim")
        if line.startswith("@@")
        else Margin(plain(line[1:] or " ", style := _DIFF_STYLES.get(line[:1], "none")), f"{line[:1] or ' '} ", style)
        for line in lines[:limit]
    ]
    return Group(*shown, *_more(len(lines) - len(shown)))


def excerpt(text: str, limit: int) -> Group:
    """The first lines and the last, which often holds the verdict. Each is cut to one row."""

    def row(line: str) -> Text:
        return Text(printable(line[:500]), "dim", no_wrap=True, overflow="ellipsis", tab_size=4)

    *lines, last = text.strip("\n").split("\n")
    return Group(*map(row, lines[: limit - 1]), *_more(len(lines) - limit + 1), row(last))


def ending(text: str, limit: int) -> Group:
    """A command's last lines, where its error is. Colours are dropped, and a progress bar shows its last state."""
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in _COLOUR.sub("", text).strip("\n").split("\n")]
    skipped = len(lines) - limit
    above = [Text(f"… {skipped} earlier line{'s' if skipped > 1 else ''}", "dim")] if skipped > 0 else []
    return Group(*above, *(plain(line[:500], "dim") for line in lines[-limit:]))


def tail(text: str, rows: int) -> str:
    """Enough of one long block to draw its last rows. Its first two lines say what kind of block it is."""
    lines = text.split("\n")
    return "\n".join(lines[:2] + lines[2:][-2 * rows :])


def _more(count: int) -> list[Text]:
    return [Text(f"… {count} more line{'s' if count > 1 else ''}", "dim")] if count > 0 else []
