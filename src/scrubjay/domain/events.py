"""What a run tells its followers. `seq` orders a run's events and is the API's `seq_id`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from msgspec import field

from scrubjay.domain.messages import Message, Reasoning, Text, ToolCall
from scrubjay.domain.prompts import Delta
from scrubjay.domain.records import Value, now
from scrubjay.domain.runs import Run

# The API shows each aspect of a message as a message of its own.
Aspect = Literal["reasoning", "text", "calls", "approval", "results", "compaction", "summary", "handoff"]


class DeltaEvent(Value, frozen=True):
    """Part of a message that is still being written. Not durable until its message is."""

    seq: int
    message_id: str
    step_id: str
    agent_id: str
    name: str | None
    delta: Delta
    began_at: datetime = field(default_factory=now)  # when its message's first delta came


class MessageEvent(Value, frozen=True):
    """One aspect of a committed message."""

    seq: int
    message: Message
    aspect: Aspect
    streamed: bool = False  # already sent as deltas
    speech_streamed: bool = False  # the same, for what the message's first `send_message` call says


class Finished(Value, frozen=True):
    run: Run


Event = DeltaEvent | MessageEvent | Finished


def aspects(message: Message) -> list[Aspect]:
    """What followers are told of a message that a run wrote. They are not told their own input."""
    if message.origin == "move":
        return ["handoff"]
    if message.role == "summary":
        return ["compaction", "summary"]
    if message.role == "tool":
        return ["results"]
    if message.role != "assistant":
        return []
    kinds = set(map(type, message.parts))
    present: dict[Aspect, bool] = {
        "reasoning": Reasoning in kinds,
        "text": Text in kinds,
        "calls": ToolCall in kinds and any(call.id not in message.awaiting for call in message.calls),
        "approval": bool(message.awaiting),
    }
    return [aspect for aspect, there in present.items() if there]


def messages_in(events: Iterable[DeltaEvent | MessageEvent]) -> list[Message]:
    """Each committed message once, however many of its aspects were told."""
    return list({event.message.id: event.message for event in events if isinstance(event, MessageEvent)}.values())


def produced(written: Sequence[Message]) -> list[Message]:
    """A run's messages without its input, in which an assistant's message is known by having no step."""
    return [
        message
        for message in written
        if aspects(message)
        and message.origin != "repeat"
        and (message.role != "assistant" or message.step_id or message.origin)
    ]
