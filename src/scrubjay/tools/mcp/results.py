"""Turns the result of an MCP call into a tool's output."""

from collections.abc import Sequence
from typing import Any

from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Image
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json, to_json
from scrubjay.tools.runnable import ToolOutput

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # providers refuse a prompt with any other


def _matches(text: str, value: Any) -> bool:
    try:
        return bool(text == value or parse_json(text) == value)
    except Malformed:
        return False


def _is_repeated(structured: Any, texts: Sequence[str]) -> bool:
    """Servers are asked to repeat it as text. Python's wrap a plain value in `result`, and send a list item by item."""
    values = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        values.append(result := structured["result"])
        if texts and isinstance(result, list) and len(result) == len(texts) and all(map(_matches, texts, result)):
            return True
    return any(_matches(text, value) for text in texts or [""] for value in values)


def tool_output(result: Json) -> ToolOutput:
    texts, images = [], []
    for part in result.get("content", ()):
        resource = part.get("resource", part)
        if part["type"] == "image" and part["mimeType"] in _IMAGE_TYPES:
            images.append(Image(f"data:{part['mimeType']};base64,{part['data']}"))
        elif "text" in resource:
            texts.append(resource["text"])
        else:
            texts.append(f"[{part['type']}: {resource.get('uri') or resource.get('mimeType')}]")
    if "structuredContent" in result and not _is_repeated(result["structuredContent"], texts):
        texts = [*filter(str.strip, texts), to_json(result["structuredContent"])]
    text = "\n".join(texts)
    if not text and result.get("isError"):
        text = "The tool failed, and its server gave no reason."
    return ToolOutput(text, not result.get("isError"), tuple(images))
