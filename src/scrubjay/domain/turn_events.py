"""A turn's events as the embedded API gives them."""

from dataclasses import dataclass
from typing import Literal

from scrubjay.domain.events import DeltaEvent, MessageEvent
from scrubjay.domain.messages import Attachment, Reasoning, spoken_text

Kind = Literal[
    "token", "reasoning", "message", "tool_call", "approval_request", "tool_result", "handoff", "summary", "done"
]


@dataclass(frozen=True, slots=True)
class TurnEvent:
    """`text` is a token, a message, a call's JSON arguments, a result, the next agent's name or the stop reason."""

    kind: Kind
    text: str
    agent_id: str
    tool_name: str | None = None
    call_id: str | None = None
    ok: bool = True
    error: str | None = None  # why the turn failed
    files: tuple[Attachment, ...] = ()  # that a tool sent


def turn_events(event: DeltaEvent | MessageEvent) -> list[TurnEvent]:
    if isinstance(event, DeltaEvent):
        return [TurnEvent("token", event.delta.text, event.agent_id)] if event.delta.kind == "text" else []
    message, aspect, author = event.message, event.aspect, event.message.agent_id
    if aspect in ("calls", "approval"):
        kind: Kind = "tool_call" if aspect == "calls" else "approval_request"
        calls = [call for call in message.calls if (call.id in message.awaiting) == (aspect == "approval")]
        text = spoken_text(message) if aspect == "calls" and not message.text else ""
        spoken = [TurnEvent("message", text, author)] if text else []
        return [*spoken, *(TurnEvent(kind, call.arguments, author, call.name, call.id) for call in calls)]
    if aspect == "results":
        return [
            TurnEvent("tool_result", r.text, author, r.name, r.call_id, r.ok, files=r.files) for r in message.results
        ]
    if aspect == "reasoning":
        return [TurnEvent("reasoning", p.text, author) for p in message.parts if isinstance(p, Reasoning) and p.text]
    if aspect == "handoff":
        return [TurnEvent("handoff", (message.details or {})["to"], author)]
    if aspect == "compaction":
        return []
    return [TurnEvent("message" if aspect == "text" else "summary", message.text, author)]
