"""Cuts streamed Markdown before its last block. More text can't change how the blocks before it look."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Most of the time would go to the markup inside the lines.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_OPENING_LINES = {"fence": 1, "table_open": 2}


class BlockSplitter:
    """For one message. It is asked at each new line, so it doesn't parse the middle of a long block again."""

    def __init__(self) -> None:
        self._skipped = range(0)  # lines that have no bearing on where the next block starts

    def split(self, text: str) -> tuple[str, str]:
        """The finished blocks and the rest. `text` is the last call's rest, with what has come since."""
        lines, skipped = text.split("\n"), self._skipped
        # The last line is not whole yet, but a letter after a gap can only open a paragraph.
        last = lines[-1] if len(lines) > 2 and not lines[-2] and re.match(r"[^\W\d]", lines[-1]) else ""
        tokens = _PARSER.parse("\n".join([*lines[: skipped.start], *lines[skipped.stop : -1], last]))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(starts) > 1:
            cut, self._skipped = starts[-1] + len(skipped), range(0)
            return "\n".join(lines[:cut]), "\n".join(lines[cut:])
        if middle := _middle(tokens):
            self._skipped = range(middle.start, middle.stop + len(skipped))
        return "", text


def _middle(block: Sequence[Token]) -> range:
    """A list's items but the last, or the lines between the opening and the last line of a code block or table."""
    if items := [token.map[0] for token in block if token.type == "list_item_open" and token.level == 1 and token.map]:
        return range(items[-1]) if block[0].type.endswith("list_open") else range(0)
    if block and (lines := block[0].map) and block[0].type in _OPENING_LINES:
        return range(lines[0] + _OPENING_LINES[block[0].type], lines[1] - 1)
    return range(0)
