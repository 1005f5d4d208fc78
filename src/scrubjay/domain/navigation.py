"""A change of the agent in charge, decided in full before anything is committed."""

from typing import Literal

from scrubjay.domain.records import Value


class Handoff(Value, frozen=True):
    """`execute` runs the target on `text`, `emit` replies with it, and `flush` replies with it and stays put."""

    kind: Literal["execute", "emit", "flush"]
    text: str
    target_id: str
    target_name: str
    stack: tuple[str, ...]  # the conversation's, afterwards


NAVIGATION = "navigation"  # the `tool_type` of a tool that can answer with a Handoff
