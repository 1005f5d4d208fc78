"""Handoffs: how one is declared, and what it does to a conversation."""

import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.records import Value

NAVIGATION = "navigation"  # the `tool_type` of a tool that can answer with a Handoff
MAX_STACK = 100

EdgeKind = Literal["agent", "triage", "back"]


class Edge(Value, frozen=True, forbid_unknown_fields=True):
    """A handoff that an agent can make: to a named agent, to the one that the conversation began with, or back."""

    to: Annotated[str, Meta(min_length=1)] | None = None
    kind: EdgeKind = "agent"
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")] | None = None  # of the tool
    description: str | None = None
    execute_message: str | None = None
    emit_message: str | None = None
    tool_output: str | None = None
    flush_message: str | None = None

    @property
    def tool_name(self) -> str:
        if self.name:
            return self.name
        return "navigate_back" if self.kind == "back" else tool_name_for(self.to or "triage")


def tool_name_for(target_name: str) -> str:
    return f"navigate_to_{re.sub(r'[^A-Za-z0-9_-]', '_', target_name)}"[:64]


class Handoff(Value, frozen=True):
    """Decided in full before anything is committed.

    `execute` runs the target on `text`, `emit` replies with it, and `flush` replies with it and stays put.
    """

    kind: Literal["execute", "emit", "flush"]
    text: str
    target_id: str
    target_name: str
    back: bool = False


def previous_agent(conversation: Conversation) -> str:
    below = _below_speaker(conversation)
    return below[-1] if below else conversation.agent_id


def _below_speaker(conversation: Conversation) -> tuple[str, ...]:
    stack = conversation.stack
    return stack[:-1] if stack[-1:] == (conversation.speaker_id,) else stack


def moved(conversation: Conversation, target_id: str, *, back: bool = False) -> Conversation:
    """The conversation with the target in charge. Going back unwinds the stack, and so needs no loop guard."""
    if back:
        return replace(conversation, active_agent_id=target_id, stack=_below_speaker(conversation))
    stack, route = (*conversation.stack, target_id)[-MAX_STACK:], (*conversation.route, target_id)
    return replace(conversation, active_agent_id=target_id, stack=stack, route=route)
