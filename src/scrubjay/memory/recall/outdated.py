"""Tells which old messages would bring back a fact that was superseded, corrected or deleted."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.memory.facts.evidence import content_terms

MAX_ENDED = 200  # the newest that are looked at
_MAX_STATED_CHARS = 1000  # no snippet has half the words of much more


class _Ended(NamedTuple):
    source_id: str | None
    run_id: str | None  # its replies repeat the source
    terms: set[str]  # what it said that its successor doesn't
    until: datetime


def ended(facts: Sequence[Fact]) -> list[Fact]:
    return [fact for fact in facts if fact.valid_to or fact.retracted_at][-MAX_ENDED:]


def _as_stated(fact: Fact, source: Message | None) -> str:
    """The person's words for this fact alone, where they are known. The rest of the message would outweigh them."""
    if fact.quote or source is None:
        return fact.quote
    return source.own_text[slice(*fact.quote_span)] if fact.quote_span else source.own_text


class Outdated:
    """`sources` has the source messages of the `ended` facts, which stand in for words that a fact no longer has."""

    def __init__(self, facts: Sequence[Fact], sources: Mapping[str, Message]) -> None:
        texts = {fact.id: fact.text for fact in facts}
        self._ended: list[_Ended] = []
        for fact in ended(facts):
            source = sources.get(fact.message_id or "")
            run_id = source.run_id if source else None
            if fact.valid_to:
                terms = content_terms(fact.text) - content_terms(texts.get(fact.replaced_by or "", ""))
                self._ended.append(_Ended(fact.message_id, run_id, terms, fact.valid_to))
            if fact.retracted_at:
                terms = content_terms(_as_stated(fact, source)[:_MAX_STATED_CHARS]) - content_terms(fact.text)
                self._ended.append(_Ended(fact.message_id, run_id, terms, fact.retracted_at))

    def includes(self, message: Message, shown: str) -> bool:
        """Whether it is such a fact's source, a reply to that, or `shown` has half of the fact's words."""
        earlier = [each for each in self._ended if micros(message.created_at) < micros(each.until)]
        terms = content_terms(shown) if earlier else set()
        return any(
            message.id == each.source_id
            or (message.run_id is not None and message.run_id == each.run_id)
            or 0 < len(each.terms) <= 2 * len(each.terms & terms)
            for each in earlier
        )
