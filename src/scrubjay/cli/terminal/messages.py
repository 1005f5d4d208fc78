"""Reads the API's messages, whole or in streamed deltas."""

from scrubjay.cli.client import Json

CALL_TYPES = ("tool_call_message", "approval_request_message")


class ToolCall:
    def __init__(self, id: str, source: tuple[str, str]) -> None:
        self.id, self.source = id, source  # the type and id of the message that holds it
        self.name = ""
        self.json = ""

    def arguments(self) -> Json:
        """Raises Malformed."""
        from scrubjay.domain.errors import Malformed
        from scrubjay.domain.text import parse_json

        value = parse_json(self.json or "{}")
        if not isinstance(value, dict):
            raise Malformed("The arguments must be a JSON object.")
        return value


class OpenCalls:
    """The tool calls that have no result yet."""

    def __init__(self) -> None:
        self.open: dict[str, ToolCall] = {}

    def add(self, message: Json) -> None:
        source = (message["message_type"], message["id"])
        deltas = message.get("tool_calls") or message["tool_call"]
        for delta in deltas if isinstance(deltas, list) else [deltas]:
            call_id = delta.get("tool_call_id") or next(reversed(self.open), "")
            if call_id not in self.open or self.open[call_id].source != source:
                self.open[call_id] = ToolCall(call_id, source)
            call = self.open[call_id]
            call.name = delta.get("name") or call.name
            call.json += delta.get("arguments") or ""

    def close(self, message: Json) -> list[tuple[ToolCall, bool, str]]:
        """The calls that a result message answers, each with its success and its text."""
        return [
            (call, result["status"] == "success", text_of(result["tool_return"]))
            for result in message.get("tool_returns") or [message]
            if (call := self.open.pop(result["tool_call_id"], None))
        ]

    def awaiting_answer(self) -> list[ToolCall]:
        """Those of the last approval request. An earlier one may have been cut off by a restart."""
        asked = [call for call in self.open.values() if call.source[0] == "approval_request_message"]
        return [call for call in asked if call.source == asked[-1].source]


def _is_attached(part: Json) -> bool:
    """Letta's servers drop the mark."""
    return bool(part.get("attached")) or (part.get("text") or "").startswith('<file path="')


def typed_text(content: str | list[Json] | None) -> str:
    """A user's message with only the names of its files, and without what else was attached."""
    if isinstance(content, list):
        content = [part for part in content if "file" in part or not _is_attached(part)]
    return text_of(content)


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(map(_part_text, content))
    return content or ""


def _part_text(part: Json) -> str:
    return f"[{part['file']['name']}]" if "file" in part else part.get("text") or f"[{part.get('type')}]"
