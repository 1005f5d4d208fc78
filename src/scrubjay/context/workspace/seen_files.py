"""What an agent knows of a workspace file, worked out from its conversation, so that it holds on any node."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean, parse_json

_MORE = re.compile(r"\n\[Lines \d+ to \d+ of \d+\. Go on with start_line=\d+\.\]\Z")
_TOOLS = ("workspace_read", "workspace_write", "workspace_edit")


def _plain(text: object) -> str:
    return clean(str(text)).replace("\r\n", "\n")


def _uses(window: Sequence[Message], root: Path, path: Path) -> Iterator[tuple[str, Json, str]]:
    """The tool, arguments and result of each call that succeeded on this file."""
    arguments: dict[str, str] = {}
    for message in window:
        arguments |= {call.id: call.arguments for call in message.calls}
        for result in message.results:
            if result.ok and result.name in _TOOLS:
                with suppress(Malformed, KeyError, TypeError, ValueError):
                    args = parse_json(arguments[result.call_id])
                    if os.path.realpath(root / args["path"]) == os.path.realpath(path):
                        yield result.name, args, result.text


def knows(text: str, root: Path, path: Path, window: Sequence[Message], in_prompt: Iterable[str]) -> bool:
    """Whether `text` is in the system message, or is what the agent's reads, writes and edits of `path` add up to."""
    known = ""
    for tool, args, result in _uses(window, root, path):
        if tool == "workspace_write":
            known = _plain(args.get("content"))
        elif tool == "workspace_edit":
            known = known.replace(_plain(args.get("old_text")), _plain(args.get("new_text")), 1)
        else:
            start = str(args.get("start_line"))
            before = known.split("\n")[: int(start) - 1 if start.isdecimal() else 0]
            known = "\n".join([*before, _MORE.sub("", _plain(result))])
    return _plain(text).strip() in {"", known.strip(), *(_plain(each).strip() for each in in_prompt)}
