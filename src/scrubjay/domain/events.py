"""What a run tells its followers. `seq` orders a run's events and is the API's `seq_id`."""

from typing import Literal

from scrubjay.domain.messages import Message
from scrubjay.domain.prompts import Delta
from scrubjay.domain.records import Value
from scrubjay.domain.runs import Run

# The API shows each aspect of a message as a message of its own.
Aspect = Literal["reasoning", "text", "calls", "approval", "results", "compaction", "summary", "handoff"]


class Piece(Value, frozen=True):
    """Part of a message that is still being written. Not durable until its message is."""

    seq: int
    message_id: str
    step_id: str
    agent_id: str
    delta: Delta


class Said(Value, frozen=True):
    """One aspect of a committed message."""

    seq: int
    message: Message
    aspect: Aspect
    streamed: bool = False  # already sent as pieces, with the last of which it shares its `seq`


class Finished(Value, frozen=True):
    run: Run


Event = Piece | Said | Finished
