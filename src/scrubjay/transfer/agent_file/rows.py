"""Messages as an agent file holds them: Letta's stored rows."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from scrubjay.domain.attachments import map_files, new_attachment
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import (
    Attachment,
    Decider,
    Decision,
    Image,
    Message,
    Origin,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from scrubjay.domain.omissions import without_images
from scrubjay.domain.records import Json, Value, fields_of, now
from scrubjay.domain.text import parse_json, to_json
from scrubjay.domain.urls import is_image_url
from scrubjay.letta.messages import image_json
from scrubjay.transfer.agent_file.document import validated, without_nulls
from scrubjay.transfer.agent_file.ids import IdMap

_FILE_ID = re.compile(r"attachment-[0-9a-f-]{36}")


class _Source(Value, frozen=True):
    url: str | None = None
    data: str | None = None
    media_type: str | None = None
    detail: str | None = None


class _Content(Value, frozen=True):
    type: str = "text"
    text: str | None = None
    source: _Source | None = None
    reasoning: str | None = None
    signature: str | None = None
    data: str | None = None
    summary: list["_Content"] | None = None


class _Function(Value, frozen=True):
    name: str
    arguments: str | None = None


class _Call(Value, frozen=True):
    id: str
    function: _Function


class _Answer(Value, frozen=True):
    tool_call_id: str | None = None
    approve: bool | None = None
    reason: str | None = None
    status: str | None = None
    func_response: str | list[_Content] | None = None
    stdout: tuple[str, ...] | None = None
    stderr: tuple[str, ...] | None = None


class _Exact(Value, frozen=True):
    """The fields of our message that Letta's row can't express."""

    role: Role | UnsetType = UNSET
    parts: tuple[Part, ...] | UnsetType = UNSET
    origin: Origin | UnsetType | None = UNSET
    awaiting: tuple[str, ...] | UnsetType = UNSET
    client_calls: tuple[str, ...] | UnsetType = UNSET
    decided_by: Decider | UnsetType | None = UNSET
    stopped: bool | UnsetType = UNSET
    details: Json | UnsetType | None = UNSET
    name: str | UnsetType | None = UNSET


class Row(Value, frozen=True):
    id: str
    role: Literal["system", "user", "assistant", "tool", "approval", "summary"]
    created_at: datetime | None = None
    content: str | list[_Content] = ""
    name: str | None = None
    otid: str | None = None
    sender_id: str | None = None
    group_id: str | None = None
    run_id: str | None = None
    step_id: str | None = None
    tool_calls: list[_Call] = []
    tool_call_id: str | None = None
    tool_returns: list[_Answer] = []
    approvals: list[_Answer] = []
    approve: bool | None = None
    approval_request_id: str | None = None
    denial_reason: str | None = None
    scrubjay: _Exact = _Exact()


def checked_date(moment: datetime | None) -> datetime:
    if moment is None:
        return now()
    if not 1970 <= moment.year <= 9998:
        raise Invalid(f"The date {moment} is not between the years 1970 and 9998.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _part(given: _Content) -> Part | None:
    if source := given.source:
        if source.url and is_image_url(source.url):
            return Image(source.url, source.detail)
        if source.data and (source.media_type or "").startswith("image/"):
            return Image(f"data:{source.media_type};base64,{source.data}", source.detail)
        return Text("[An image that was not kept]")
    if given.type.endswith("reasoning"):
        text = given.reasoning or "\n".join(each.text or "" for each in given.summary or ())
        return Reasoning(text, given.signature, given.data)
    return None if given.text is None else Text(given.text)


def _parts(content: str | list[_Content]) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [part for part in map(_part, content) if part]


def _text(parts: list[Part]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def _envelope(text: str) -> Json:
    """The JSON object that Letta wraps round a text, or an empty one."""
    with suppress(Malformed):
        if text.lstrip().startswith("{") and "message" in (found := parse_json(text)):
            return dict(found)
    return {}


def _result(answer: _Answer, row: Row, names: dict[str, str]) -> ToolResult:
    parts = _parts(row.content if answer.func_response is None else answer.func_response)
    text, ok = _text(parts), answer.status != "error"
    if (wrapped := _envelope(text)).get("status") in ("OK", "Failed"):
        inner, ok = wrapped["message"], ok and wrapped["status"] == "OK"
        text = inner if isinstance(inner, str) else "None" if inner is None else to_json(inner)
    call_id = answer.tool_call_id or row.tool_call_id or ""
    images = tuple(part for part in parts if isinstance(part, Image))
    name = (names.get(call_id) or row.name or "") if row.role == "tool" else ""
    return ToolResult(call_id, text, ok, name, images, answer.stdout, answer.stderr)


def _answers(row: Row, names: dict[str, str]) -> list[Part]:
    if not row.approvals:
        return [Decision(row.approval_request_id or "", bool(row.approve), row.denial_reason)]
    return [
        _result(each, row, names)
        if each.approve is None
        else Decision(each.tool_call_id or "", each.approve, each.reason)
        for each in row.approvals
    ]


def _is_summary(alert: Json) -> bool:
    """Letta lists a summary, and once stored it, as a user's message with an alert in it."""
    worded = "compaction_stats" in alert or "summary of the previous" in alert["message"]
    return alert.get("type") == "system_alert" and worded


def _fields(row: Row, names: dict[str, str], text_is_reasoning: bool) -> Json:
    parts = _parts(row.content)
    calls = [ToolCall(call.id, call.function.name, call.function.arguments or "{}") for call in row.tool_calls]
    if row.role == "tool":
        return {"role": "tool", "parts": [_result(each, row, names) for each in row.tool_returns or [_Answer()]]}
    if row.role == "approval" and not calls:
        return {"role": "approval", "parts": _answers(row, names)}
    if row.role in ("assistant", "approval"):
        if text_is_reasoning and calls:
            parts = [Reasoning(part.text) if isinstance(part, Text) else part for part in parts]
        awaiting = tuple(call.id for call in calls) if row.role == "approval" else ()
        return {"role": "assistant", "parts": [*parts, *calls], "awaiting": awaiting}
    wrapped = _envelope(_text(parts)) if len(parts) == 1 and row.role != "system" else {}
    inner, stats = wrapped.get("message"), wrapped.get("compaction_stats")
    if isinstance(inner, str) and wrapped.get("type") == "user_message":
        parts = [Text(inner)]
    elif isinstance(inner, str) and (row.role == "summary" or _is_summary(wrapped)):
        return {"role": "summary", "parts": [Text(inner)], "details": {"stats": stats} if stats else None}
    return {"role": row.role, "parts": parts or [Text("")]}


def _own_copy(ids: IdMap, file: Attachment) -> Attachment | None:
    """A file's id is never kept: it could name somebody else's file in this store."""
    if not file.data:
        return None
    copy, unshown = new_attachment(file.data, file.name, file.media_type), min(file.unshown, len(file.text or ""))
    return replace(copy, id=ids.of_file(file.id), text=file.text, unshown=max(unshown, 0), problem=file.problem)


def with_new_file_ids(message: Message, ids: IdMap) -> Message:
    """The model and forgetting know a file by the id in its label and in tools' results, so that changes too."""

    def renamed(part: Part) -> Part:
        if isinstance(part, ToolResult) or (isinstance(part, Text) and part.file):
            return replace(part, text=_FILE_ID.sub(lambda found: ids.of_file(found[0]), part.text))
        return part

    return replace(message, parts=tuple(map(renamed, message.parts)))


def _is_unusable(image: Image) -> bool:
    return not is_image_url(image.url) if image.url else image.file is None


def read_row(
    entry: Json, names: dict[str, str], ids: IdMap | None = None, *, text_is_reasoning: bool = False
) -> Message:
    """`names` collects the tools' names by call id, for the rows that follow. `ids` gives files their new ids.

    With `text_is_reasoning`, text beside a call is reasoning, as for an agent that answers through a tool.
    """
    row = validated(without_nulls(entry), Row, f"The message {str(entry.get('id'))[:50]}")
    names |= {call.id: call.function.name for call in row.tool_calls}
    fields = _fields(row, names, text_is_reasoning)
    copied = fields_of(row, "id", "name", "otid", "sender_id", "group_id", "run_id", "step_id")
    fields["parts"] = tuple(fields["parts"])
    message = Message(**copied, **fields, created_at=checked_date(row.created_at))
    exact = {name: value for name, value in msgspec.structs.asdict(row.scrubjay).items() if value is not UNSET}
    message = replace(message, **exact)
    own_copy = partial(_own_copy, ids or IdMap(keep=False))
    return without_images(map_files(message, own_copy), _is_unusable) if exact else message


def _content_json(part: Text | Image | Reasoning) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Reasoning):
        if part.redacted:
            return {"type": "redacted_reasoning", "data": part.redacted}
        return {"type": "reasoning", "is_native": True, "reasoning": part.text, "signature": part.signature}
    return dict(image_json(part))


def wrapped_result(text: str, ok: bool) -> str:
    return to_json({"status": "OK" if ok else "Failed", "message": text})


def _answer_json(part: Decision | ToolResult) -> Json:
    if isinstance(part, Decision):
        return {"type": "approval", "tool_call_id": part.call_id, "approve": part.approve, "reason": part.reason}
    response: Any = wrapped_result(part.text, part.ok)
    if part.images:
        response = [_content_json(Text(part.text)), *map(_content_json, part.images)]
    output = {"func_response": response, "stdout": part.stdout, "stderr": part.stderr}
    return {"tool_call_id": part.call_id, "status": "success" if part.ok else "error", **output}


def _plain_row(message: Message) -> Json:
    content = [_content_json(part) for part in message.parts if isinstance(part, Text | Image | Reasoning)]
    answers = [_answer_json(part) for part in message.parts if isinstance(part, Decision | ToolResult)]
    row: Json = {"role": "approval" if message.awaiting else message.role, "content": content}
    if calls := message.calls:
        row["tool_calls"] = [
            {"id": call.id, "type": "function", "function": fields_of(call, "name", "arguments")} for call in calls
        ]
    elif message.role == "approval":
        row["approvals"] = answers
    elif message.role == "tool" and message.results:
        first = message.results[0]
        row["content"] = [_content_json(Text(wrapped_result(first.text, first.ok)))]
        row |= {"tool_returns": answers, "tool_call_id": first.call_id}
    elif message.role == "summary":
        alert = {"type": "system_alert", "message": message.text}
        row["content"] = [_content_json(Text(to_json(alert)))]
    elif not content:
        row["content"] = [_content_json(Text(""))]
    return row


def write_row(message: Message, id: str, names: dict[str, str], *, text_is_reasoning: bool = False) -> Json:
    """The inverse of `read_row`, given the same `names` and `text_is_reasoning`."""
    copied = fields_of(message, "name", "otid", "sender_id", "created_at")
    row: Json = msgspec.to_builtins({"id": id, **copied, **_plain_row(message)})
    read = read_row(row, names, text_is_reasoning=text_is_reasoning)
    differing = {n: getattr(message, n) for n in _Exact.__struct_fields__ if getattr(message, n) != getattr(read, n)}
    return row | ({"scrubjay": msgspec.to_builtins(_Exact(**differing))} if differing else {})
