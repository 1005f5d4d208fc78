"""Stored messages as the API shows them. One stored message can be several on the wire, all with its id."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Literal, TypeVar, assert_never, cast

from msgspec.structs import replace

from scrubjay.domain.events import Aspect, DeltaEvent, MessageEvent, aspects
from scrubjay.domain.messages import (
    SEND_MESSAGE,
    Attachment,
    Decision,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    spoken_by,
)
from scrubjay.domain.records import Json, Value
from scrubjay.domain.text import to_json
from scrubjay.letta.message_types import (
    ApprovalRequestMessageJson,
    AssistantMessageJson,
    AttachmentJson,
    ContentJson,
    DecisionJson,
    DeltaJson,
    ImageContentJson,
    ImageSourceJson,
    MessageFieldsJson,
    MessageJson,
    ReasoningMessageJson,
    TextContentJson,
    ToolCallDeltaJson,
    ToolCallJson,
    ToolOutcomeJson,
    ToolReturnJson,
)

MessageType = Literal[
    "system_message",
    "user_message",
    "assistant_message",
    "reasoning_message",
    "hidden_reasoning_message",
    "tool_call_message",
    "tool_return_message",
    "approval_request_message",
    "approval_response_message",
    "summary_message",
    "event_message",
]

# The last two digits of a produced message's otid tell its aspects apart.
_OTID_ENDINGS = {"reasoning": "80", "text": "81", "calls": "82", "approval": "83"}


Shown = TypeVar("Shown", bound=MessageJson | DeltaJson)


class View(Value, frozen=True):
    """A request's choices of how messages are shown."""

    use_assistant_message: bool = True
    assistant_message_tool_name: str = SEND_MESSAGE
    assistant_message_tool_kwarg: str = "message"
    include_return_message_types: tuple[MessageType, ...] | None = None
    include_compaction_messages: bool = False
    include_handoff_messages: bool = False

    def spoken(self, call: ToolCall) -> str | None:
        """What the call says to the user, if it is shown as an assistant message."""
        if not self.use_assistant_message:
            return None
        return spoken_by(call, self.assistant_message_tool_name, self.assistant_message_tool_kwarg)

    @property
    def shows_speech(self) -> bool:
        """Whether what `send_message` says is shown as an assistant message."""
        named = self.assistant_message_tool_name, self.assistant_message_tool_kwarg
        return self.use_assistant_message and named == (SEND_MESSAGE, "message")

    def keep(self, shown: list[Shown]) -> list[Shown]:
        wanted = self.include_return_message_types
        return [item for item in shown if item["message_type"] in wanted] if wanted else shown


DEFAULT_VIEW = View()


def _otid(message_id: str, aspect: str) -> str:
    return message_id.removeprefix("message-")[:-2] + _OTID_ENDINGS.get(aspect, "84")


def _fields(message: Message, aspect: str) -> MessageFieldsJson:
    return {
        "id": message.id,
        "date": message.created_at.isoformat(timespec="seconds"),
        "name": message.name,
        "otid": message.otid or _otid(message.id, aspect),
        "sender_id": message.sender_id,
        "step_id": message.step_id,
        "is_err": None,
        "seq_id": None,
        "run_id": message.run_id,
        "agent_id": message.agent_id,
    }


def _file_json(file: Attachment) -> AttachmentJson:
    shown: AttachmentJson = {"id": file.id, "name": file.name, "media_type": file.media_type, "size": file.size}
    return {**shown, "problem": file.problem} if file.problem else shown


def _source_json(image: Image) -> ImageSourceJson:
    if image.file and not image.url:
        return {"type": "letta", "file_id": image.file.id, "media_type": image.file.media_type, "detail": image.detail}
    if not image.url.startswith("data:"):
        return {"type": "url", "url": image.url}
    head, _, data = image.url.partition(";base64,")
    return {"type": "base64", "media_type": head[5:], "data": data, "detail": image.detail}


def image_json(image: Image) -> ImageContentJson:
    shown: ImageContentJson = {"type": "image", "source": _source_json(image)}
    return {**shown, "file": _file_json(image.file)} if image.file else shown


def content_json(parts: Sequence[Part]) -> ContentJson:
    if len(parts) == 1 and isinstance(parts[0], Text) and not parts[0].attached:
        return parts[0].text
    visible = [part for part in parts if isinstance(part, Text | Image)]
    return [_text_json(part) if isinstance(part, Text) else image_json(part) for part in visible] or ""


def _text_json(part: Text) -> TextContentJson:
    """A document is shown as the text that the model read, since Letta's clients know no other kind of part."""
    shown: TextContentJson = {"type": "text", "text": part.text}
    if part.attached:
        shown["attached"] = True
    return {**shown, "file": _file_json(part.file)} if part.file else shown


def _outcome_json(result: ToolResult) -> ToolOutcomeJson:
    shown: ToolOutcomeJson = {
        "tool_call_id": result.call_id,
        "status": "success" if result.ok else "error",
        "tool_return": content_json((Text(result.text), *result.images)),
        "stdout": result.stdout,
        "stderr": result.stderr,
    }
    if result.files:
        shown["files"] = list(map(_file_json, result.files))
    return {**shown, "outcome": result.outcome} if result.outcome else shown


def _result_json(result: ToolResult) -> ToolReturnJson:
    return {"type": "tool", **_outcome_json(result)}


def _calls_json(calls: Iterable[ToolCall]) -> list[ToolCallJson]:
    return [{"name": call.name, "arguments": call.arguments, "tool_call_id": call.id} for call in calls]


def approval_request_json(message: Message) -> ApprovalRequestMessageJson | None:
    if not (calls := _calls_json(call for call in message.calls if call.id in message.awaiting)):
        return None
    fields = _fields(message, "approval")
    return {**fields, "message_type": "approval_request_message", "tool_call": calls[0], "tool_calls": calls}


def _said(fields: MessageFieldsJson, text: str) -> AssistantMessageJson:
    common = cast(AssistantMessageJson, fields)  # or mypy asks where `stopped` is
    return {**common, "message_type": "assistant_message", "content": text}


def _thought(fields: MessageFieldsJson, text: str, signature: str | None) -> ReasoningMessageJson:
    return {
        **fields,
        "message_type": "reasoning_message",
        "reasoning": text,
        "source": "reasoner_model",
        "signature": signature,
    }


def _reasoning(message: Message) -> list[MessageJson]:
    thoughts = [part for part in message.parts if isinstance(part, Reasoning)]
    if text := "\n".join(thought.text for thought in thoughts if thought.text):
        signature = next((thought.signature for thought in reversed(thoughts) if thought.signature), None)
        return [_thought(_fields(message, "reasoning"), text, signature)]
    hidden = thoughts[0].redacted
    return [
        {
            **_fields(message, "reasoning"),
            "message_type": "hidden_reasoning_message",
            "state": "redacted" if hidden else "omitted",
            "hidden_reasoning": hidden,
        }
    ]


def _own_calls(message: Message, view: View) -> list[MessageJson]:
    calls = [(call, view.spoken(call)) for call in message.calls if call.id not in message.awaiting]
    shown: list[MessageJson] = [_said(_fields(message, "text"), text) for _, text in calls if text is not None]
    if listed := _calls_json(call for call, text in calls if text is None):
        fields = _fields(message, "calls")
        shown.append({**fields, "message_type": "tool_call_message", "tool_call": listed[0], "tool_calls": listed})
    return shown


def _results(message: Message, view: View) -> list[MessageJson]:
    reply_tool = view.assistant_message_tool_name if view.use_assistant_message else None
    results = [result for result in message.results if not (result.ok and result.name == reply_tool)]
    if not results:
        return []
    return [
        {
            **_fields(message, "results"),
            "message_type": "tool_return_message",
            **_outcome_json(results[0]),
            "tool_return": results[0].text,
            "name": results[0].name or None,
            "tool_returns": [_result_json(result) for result in results],
        }
    ]


def _summary(message: Message, view: View) -> list[MessageJson]:
    stats = (message.details or {}).get("stats")
    fields = _fields(message, "summary")
    if view.include_compaction_messages:
        return [{**fields, "message_type": "summary_message", "summary": message.text, "compaction_stats": stats}]
    alert = {"type": "system_alert", "message": message.text, "time": message.created_at, "compaction_stats": stats}
    return [{**fields, "message_type": "user_message", "content": to_json(alert)}]


def _event(message: Message, event_type: str, data: Json | None) -> list[MessageJson]:
    fields = _fields(message, event_type)
    return [{**fields, "message_type": "event_message", "event_type": event_type, "event_data": data or {}}]


def _aspect(message: Message, aspect: Aspect, view: View) -> list[MessageJson]:
    match aspect:
        case "text":
            said = _said(_fields(message, "text"), message.text)
            if message.stopped:
                said["stopped"] = True
            return [said]
        case "reasoning":
            return _reasoning(message)
        case "calls":
            return _own_calls(message, view)
        case "approval":
            return [request] if (request := approval_request_json(message)) else []
        case "results":
            return _results(message, view)
        case "compaction":
            stats = (message.details or {}).get("stats")
            return _event(message, aspect, stats) if view.include_compaction_messages else []
        case "summary":
            return _summary(message, view)
        case "handoff":
            return _event(message, aspect, message.details) if view.include_handoff_messages else []
        case _:
            assert_never(aspect)


def aspect_json(message: Message, aspect: Aspect, view: View) -> list[MessageJson]:
    """One event of a run, for a reply or a stream. Unless asked for, a summary is listed but not announced."""
    if aspect == "summary" and not view.include_compaction_messages:
        return []
    return view.keep(_aspect(message, aspect, view))


def _approval_response(message: Message) -> MessageJson:
    decisions = [part for part in message.parts if isinstance(part, Decision)]
    approvals: list[DecisionJson] = [
        {"type": "approval", "tool_call_id": d.call_id, "approve": d.approve, "reason": d.reason} for d in decisions
    ]
    first = decisions[0] if decisions else None
    return {
        **_fields(message, "approval"),
        "message_type": "approval_response_message",
        "approvals": [*approvals, *map(_result_json, message.results)],
        "approve": first.approve if first else None,
        "approval_request_id": first.call_id if first else None,
        "reason": first.reason if first else None,
        "decided_by": {"type": message.decided_by.kind, "id": message.decided_by.id} if message.decided_by else None,
    }


def message_json(message: Message, view: View = DEFAULT_VIEW) -> list[MessageJson]:
    """A message of a history. Notes, heartbeats and repeats are for the model alone, and give nothing."""
    if message.origin in ("note", "heartbeat", "repeat"):
        return []
    if message.role == "user":
        content = content_json(message.parts)
        return view.keep([{**_fields(message, "input"), "message_type": "user_message", "content": content}])
    if message.role == "system" and message.origin != "move":
        return view.keep([{**_fields(message, "input"), "message_type": "system_message", "content": message.text}])
    if message.role == "approval":
        return view.keep([_approval_response(message)])
    shown = [aspect for aspect in aspects(message) if aspect != "compaction"]
    return view.keep([item for aspect in shown for item in _aspect(message, aspect, view)])


def messages_json(messages: Iterable[Message], view: View = DEFAULT_VIEW) -> list[MessageJson]:
    return [item for message in messages for item in message_json(message, view)]


def event_json(event: MessageEvent, view: View) -> list[MessageJson]:
    """What a stream has yet to tell of the event, after its deltas."""
    message = event.message
    if event.speech_streamed and view.shows_speech:
        told = next((call for call in message.calls if call.name == SEND_MESSAGE), None)
        message = replace(message, parts=tuple(part for part in message.parts if part is not told))
    return [] if event.streamed else aspect_json(message, event.aspect, view)


@lru_cache(maxsize=1024)  # every token of a message repeats them
def _delta_fields(
    kind: str, id: str, began_at: datetime, run_id: str, step_id: str, agent_id: str, name: str | None
) -> MessageFieldsJson:
    message = Message(
        id=id,
        created_at=began_at,
        role="assistant",
        parts=(),
        agent_id=agent_id,
        name=name,
        run_id=run_id,
        step_id=step_id,
    )
    return _fields(message, kind if kind in ("text", "reasoning") else "calls")


def delta_json(event: DeltaEvent, run_id: str, view: View) -> list[DeltaJson]:
    delta = event.delta
    if delta.kind == "text" and delta.call_id and not view.shows_speech:
        return []
    ids = run_id, event.step_id, event.agent_id
    fields = _delta_fields(delta.kind, event.message_id, event.began_at, *ids, event.name)
    shown: DeltaJson
    if delta.kind == "text":
        shown = _said(fields, delta.text)
    elif delta.kind == "reasoning":
        shown = _thought(fields, delta.text, None)
    else:
        call: ToolCallDeltaJson = {"name": delta.name, "arguments": delta.text or None, "tool_call_id": delta.call_id}
        shown = {**fields, "message_type": "tool_call_message", "tool_call": call, "tool_calls": call}
    return view.keep([shown])
