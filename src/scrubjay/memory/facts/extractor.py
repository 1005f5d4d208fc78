"""Asks a model which lasting facts some messages state, and keeps those that their words support."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from scrubjay.domain.records import Json
from scrubjay.domain.text import to_json
from scrubjay.memory.facts.dates import with_dates
from scrubjay.memory.facts.questions import Ask, ask_each, object_schema
from scrubjay.memory.facts.quotes import find_quote, last_question, only_asks, own_words

CORE_TOPICS = ("name", "home", "work", "family", "health", "diet", "instruction")
TOPICS = (*CORE_TOPICS, "pet", "preference", "hobby", "possession", "plan", "event", "other")
_MAX_FACTS_EACH = 8
_MAX_FACT_CHARS = 400
_MAX_ANSWER_WORDS = 4
_THE_USER = re.compile(r"\bthe user\b", re.IGNORECASE)


class Statement(Struct, frozen=True):
    message_id: str
    text: str
    said_at: datetime  # in the person's zone
    speaker: str | None = None  # in a group
    question: str | None = None  # the end of the assistant's message before it


class Candidate(Struct, frozen=True):
    message_id: str
    text: str
    topic: str
    quote: str
    core: bool = False  # it belongs in every prompt


def _fact(quote: str, topic: str, fact: str) -> Json:
    return {"quote": quote, "topic": topic, "fact": fact}


_EXTRACT = (
    "For each numbered message, list the lasting facts that the user states about themselves and their life. "
    "Copy the exact words as the quote, choose a topic, and write the fact in English. Keep names, numbers and dates. "
    "Questions, requests, wishes, moods and other people's words hold no facts. Answer in JSON.\n"
    f"Topics: {', '.join(TOPICS)}."
)
_EXTRACT_EXAMPLE: list[tuple[str, Any]] = [
    (
        "\"Hi, I'm Omar. I can't eat gluten, so what can I bake?\"",
        [
            _fact("I'm Omar", "name", "The user's name is Omar."),
            _fact("I can't eat gluten", "diet", "The user can't eat gluten."),
        ],
    ),
    ('"Write a note to my landlord."', []),
    (
        '"Trabajo de noche en una panadería."',
        [_fact("Trabajo de noche en una panadería", "work", "The user works nights in a bakery.")],
    ),
    ('"I wish I had a horse. Maybe one day."', []),
    ('"Oops, my son is 9, not 8."', [_fact("my son is 9", "family", "The user's son is 9.")]),
    ('"So tired today. Thanks for the help!"', []),
    (
        '"We sold the van last Monday."',
        [_fact("We sold the van last Monday", "possession", "The user sold their van last Monday.")],
    ),
    ('"The ad says I could be a pilot in six weeks."', []),
    ('(asked: "Where are you based?") "Porto"', [_fact("Porto", "home", "The user lives in Porto.")]),
]
_TEXT = {"type": "string"}
_FACTS = {
    "type": "array",
    "items": object_schema({"quote": _TEXT, "topic": {"type": "string", "enum": list(TOPICS)}, "fact": _TEXT}),
    "maxItems": _MAX_FACTS_EACH,
}


def _line(statement: Statement, text: str) -> str:
    """A short answer means little without its question. As JSON, a message can't pass itself off as the next one."""
    asked = last_question(statement.question or "") if len(text.split()) <= _MAX_ANSWER_WORDS else ""
    return f"(asked: {to_json(asked)}) {to_json(text)}" if asked else to_json(text)


def _candidate(item: object, statement: Statement, text: str) -> Candidate | None:
    match item:
        case {"quote": str(quote), "topic": str(topic), "fact": str(fact)} if fact.strip():
            if (quoted := find_quote(quote, text)) is None:
                return None
            topic = topic if topic in TOPICS else "other"
            fact = with_dates(" ".join(fact.split()), statement.said_at.date(), planned=topic == "plan")
            if speaker := statement.speaker:
                fact = _THE_USER.sub(lambda _: speaker, fact) if _THE_USER.search(fact) else f"{speaker}: {fact}"
            return Candidate(statement.message_id, fact[:_MAX_FACT_CHARS], topic, quoted, topic in CORE_TOPICS)
    return None


async def extract(ask: Ask, statements: Sequence[Statement]) -> list[Candidate]:
    """Makes at most one call. Raises ModelError."""
    said = [(each, text) for each in statements if not only_asks(text := own_words(each.text))]
    if not said:
        return []
    answers = await ask_each(ask, _EXTRACT, _EXTRACT_EXAMPLE, [_line(each, text) for each, text in said], _FACTS)
    found = (
        _candidate(item, statement, text)
        for (statement, text), answer in zip(said, answers, strict=True)
        for item in (answer[:_MAX_FACTS_EACH] if isinstance(answer, list) else ())
    )
    return list(filter(None, found))
