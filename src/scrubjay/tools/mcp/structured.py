"""Whether a result's structured content says more than its text."""

from collections.abc import Sequence
from typing import Any

from scrubjay.domain.errors import Malformed
from scrubjay.domain.text import parse_json


def _matches(text: str, value: Any) -> bool:
    try:
        return bool(text == value or parse_json(text) == value)
    except Malformed:
        return False


def is_repeated(structured: Any, texts: Sequence[str]) -> bool:
    """Servers are asked to repeat it as text. Python's wrap a plain value in `result`, and send a list item by item."""
    values = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        values.append(result := structured["result"])
        if texts and isinstance(result, list) and len(result) == len(texts) and all(map(_matches, texts, result)):
            return True
    return any(_matches(text, value) for text in texts or [""] for value in values)
