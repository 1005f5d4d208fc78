"""Limits on what clients send, shared by bodies and queries."""

from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from scrubjay.domain.errors import Malformed

MAX_NAME_LENGTH = 500  # short enough for a PostgreSQL index entry in any script
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
MAX_ITEMS = Meta(max_length=500)
Names = Annotated[tuple[Name, ...], MAX_ITEMS]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]

# In a path, a name in an id's place is 422, as in Letta. Clients that take either tell them apart by that.
AgentId = Annotated[str, Meta(pattern="^agent-")]
BlockId = Annotated[str, Meta(pattern="^block-")]
ConversationId = Annotated[str, Meta(pattern="^(conv-|agent-|default$)")]
MessageId = Annotated[str, Meta(pattern="^message-")]
StepId = Annotated[str, Meta(pattern="^step-")]
ToolId = Annotated[str, Meta(pattern="^tool-")]


def given(body: Struct, *names: str) -> dict[str, Any]:
    """The named fields, or all, that the client set. As in Letta, null changes nothing."""
    return {name: value for name in names or body.__struct_fields__ if (value := getattr(body, name)) is not None}


def in_utc(name: str, moment: datetime) -> datetime:
    """A time with no zone is read as UTC."""
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not datetime(1970, 1, 1, tzinfo=UTC) <= moment < datetime(9999, 1, 1, tzinfo=UTC):
        raise Malformed(f"{name} must be between the years 1970 and 9998.")
    return moment.astimezone(UTC)
