"""Takes the copies of a forgotten text out of other texts."""

import json
import re
from itertools import takewhile
from typing import Any

FORGOTTEN = "[forgotten]"

_DISTINCTIVE = 16  # a shorter text may be there by chance, so it counts only as a whole value or the end of a line
_OPENING = 200  # a copy may have been cut short, but not to less than this
_TEXT_KEYS = ("text", "arguments", "stdout", "stderr", "summary", "reason", "content", "pieces", "message")


def spellings(text: str) -> list[str]:
    """As it is, and as it looks inside JSON, which is what tool calls and their results hold."""
    return list(dict.fromkeys([text, json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1]]))


def openings(text: str) -> list[str]:
    return spellings(text[:_OPENING])


def redact(haystack: str, text: str) -> str:
    for whole in spellings(text):
        if len(text) < _DISTINCTIVE:
            haystack = re.sub(rf'(?<![^"\s]){re.escape(whole)}(?="|$)', FORGOTTEN, haystack, flags=re.MULTILINE)
            continue
        kept, start = [], 0
        while (found := haystack.find(whole[:_OPENING], start)) >= 0:
            kept.append(haystack[start:found])
            pairs = zip(haystack[found : found + len(whole)], whole, strict=False)
            start = found + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        haystack = FORGOTTEN.join([*kept, haystack[start:]])
    return haystack


def redact_record(value: Any, text: str, *, holds_text: bool = False) -> Any:
    """The same for a record as JSON, whose ids, names and states are left alone."""
    if isinstance(value, dict):
        return {key: redact_record(item, text, holds_text=key in _TEXT_KEYS) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_record(item, text, holds_text=holds_text) for item in value]
    return redact(value, text) if holds_text and isinstance(value, str) else value
