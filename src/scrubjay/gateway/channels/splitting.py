"""Cuts a long reply into chunks that a platform accepts."""

import re

_FENCE = re.compile(r"^ {0,3}(`{3,10}|~{3,10})([^`\n]*)$", re.MULTILINE)
_MAX_OPENER = 40
_CLOSER_ROOM = 11  # a line break and the longest fence


def units(text: str) -> int:
    """Length in UTF-16 code units, which is how the platforms count."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _fitting(text: str, limit: int, max_lines: int | None) -> str:
    """The longest start of `text` within both limits."""
    head = text[:limit]
    while (excess := units(head) - limit) > 0:
        head = head[: -((excess + 1) // 2)]
    return "\n".join(head.split("\n")[:max_lines]) if max_lines else head


def _cut(text: str, room: int) -> tuple[str, str]:
    """Cuts at a paragraph, else a line, else a space, but not so early that the chunk is mostly empty."""
    for separator in ("\n\n", "\n", " "):
        if (at := text.rfind(separator, max(1, room // 3), room + len(separator))) > 0:
            return text[:at], text[at + len(separator) :]
    return text[:room], text[room:]


def _open_fence(text: str) -> re.Match[str] | None:
    opener = None
    for fence in _FENCE.finditer(text):
        if opener is None:
            opener = fence
        elif fence[1].startswith(opener[1]) and not fence[2].strip():
            opener = None
    return opener


def split(text: str, limit: int, max_lines: int | None = None) -> list[str]:
    """A code block that is cut is closed, and opened again in the next chunk. Needs 200 units and 4 lines."""
    chunks, rest, reopened = [], text.strip("\n").rstrip(), ""
    while rest:
        rest = reopened + rest
        if len(_fitting(rest, limit, max_lines)) == len(rest):
            chunks.append(rest)
            break
        room = len(_fitting(rest, limit - _CLOSER_ROOM, max_lines and max_lines - 1))
        head, rest = _cut(rest[len(reopened) :], max(1, room - len(reopened)))
        chunk, reopened = reopened + head, ""
        if fence := _open_fence(chunk):
            chunk += "\n" + fence[1]
            reopened = (fence[1] + fence[2].strip())[:_MAX_OPENER] + "\n"
            first, _, others = rest.partition("\n")
            if first.strip() == fence[1]:  # the block ends here anyway
                rest, reopened = others, ""
        chunks.append(chunk)
    return [chunk for chunk in chunks if chunk.strip()]
