"""Puts the typed messages that the API lists back together into the rows of an agent file."""

from collections.abc import Iterable
from typing import Any

from scrubjay.domain.records import Json
from scrubjay.transfer.agent_file.rows import wrapped_result

_COPIED = ("id", "name", "otid", "sender_id", "run_id", "step_id")


def _content(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def _answer(listed: Json) -> Json:
    if "tool_return" not in listed:
        return listed
    given, ok = listed["tool_return"], listed.get("status") != "error"
    return listed | {"func_response": wrapped_result(given, ok) if isinstance(given, str) else given}


def _calls(listed: Json) -> list[Json]:
    calls = listed.get("tool_calls") or [listed["tool_call"]]
    return [
        {"id": call["tool_call_id"], "function": {"name": call["name"], "arguments": call.get("arguments")}}
        for call in calls
    ]


def _add(row: Json, listed: Json) -> None:
    match listed["message_type"]:
        case "system_message" | "user_message" | "assistant_message" as kind:
            row["role"] = kind.removesuffix("_message")
            row["content"] += _content(listed["content"])
        case "summary_message":
            row |= {"role": "summary", "content": _content(listed["summary"])}
        case "reasoning_message":
            signature = listed.get("signature")
            row["content"] += [{"type": "reasoning", "reasoning": listed["reasoning"], "signature": signature}]
        case "hidden_reasoning_message":
            row["content"] += [{"type": "redacted_reasoning", "data": listed.get("hidden_reasoning")}]
        case "tool_call_message":
            row["tool_calls"] += _calls(listed)
        case "approval_request_message":
            row["tool_calls"] += _calls(listed)
            row["scrubjay"] = {"awaiting": [call["id"] for call in _calls(listed)]}
        case "tool_return_message":
            row |= {"role": "tool", "tool_returns": list(map(_answer, listed.get("tool_returns") or [listed]))}
        case "approval_response_message":
            row |= {"role": "approval", "approvals": list(map(_answer, listed.get("approvals") or ()))}
            row |= {"approve": listed.get("approve"), "approval_request_id": listed.get("approval_request_id")}
            row["denial_reason"] = listed.get("reason")


def rows_from(messages: Iterable[Json]) -> dict[str, Json]:
    """By id. One row is listed as several messages, all with its id."""
    rows: dict[str, Json] = {}
    for listed in messages:
        if listed["message_type"] != "event_message":
            blank = {"created_at": listed["date"], "role": "assistant", "content": [], "tool_calls": []}
            row = rows.setdefault(listed["id"], blank)
            row |= {name: listed[name] for name in _COPIED if listed.get(name) and name not in row}
            _add(row, listed)
    return rows
