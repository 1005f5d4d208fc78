"""A lasting fact that a person stated, and the period in which it held."""

from datetime import datetime
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from scrubjay.domain.records import Record, Value

# Of a message that was queued for extraction. One that the model can't manage is set aside as failed.
SourceState = Literal["waiting", "read", "failed"]

MAX_FACT_CHARS = 1000
DEFAULT_RECALL = 5  # for an agent that has facts, and no `recall` of its own


class FactSettings(Value, frozen=True):
    """The `[facts]` table of scrubjay.toml: a scope's messages are read when so many wait, or after such a pause."""

    after_messages: Annotated[int, Meta(ge=1, le=1_000_000)] = 10
    after_idle_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 300


class Fact(Record, kw_only=True, frozen=True):
    scope_id: str
    text: str
    topic: str
    quote: str  # the words of the message that support it
    message_id: str | None  # None if an agent file came without that message
    valid_from: datetime
    valid_to: datetime | None = None
    replaced_by: str | None = None
    core: bool = False  # it belongs in every prompt
    # When it was last corrected or deleted. Nothing said before then brings back a wording with one of these hashes.
    retracted_at: datetime | None = None
    digests: tuple[str, ...] = ()
    quote_span: tuple[int, int] | None = None  # where in its message a deleted fact's quote stood

    @property
    def deleted(self) -> bool:
        return not self.text

    @property
    def current(self) -> bool:
        return self.valid_to is None and not self.deleted


class FactJson(TypedDict):
    id: str
    text: str
    topic: str
    quote: str
    message_id: str | None
    valid_from: datetime
    valid_to: datetime | None
    replaced_by: str | None
    core: bool
    corrected_at: datetime | None


def fact_json(fact: Fact) -> FactJson:
    """As the API and a user's export show it."""
    return {
        "id": fact.id,
        "text": fact.text,
        "topic": fact.topic,
        "quote": fact.quote,
        "message_id": fact.message_id,
        "valid_from": fact.valid_from,
        "valid_to": fact.valid_to,
        "replaced_by": fact.replaced_by,
        "core": fact.core,
        "corrected_at": fact.retracted_at,
    }
