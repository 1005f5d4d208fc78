"""Asks a model which lasting facts some messages state, and keeps those that their words support."""

import re
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.records import Json
from scrubjay.domain.text import to_json
from scrubjay.memory.facts.dates import with_dates
from scrubjay.memory.facts.evidence import is_the_change
from scrubjay.memory.facts.questions import Ask, ask_each, object_schema
from scrubjay.memory.facts.quotes import find_quote, last_question, only_asks, own_words, without_questions

CORE_TOPICS = ("name", "home", "work", "family", "health", "diet", "instruction")
TOPICS = (*CORE_TOPICS, "pet", "preference", "hobby", "possession", "plan", "event", "other")
_MAX_FACTS_EACH = 8
_MAX_FACT_CHARS = 400
_MAX_ANSWER_WORDS = 4
# A wish or a request that the model has listed all the same.
_NOT_SO_YET = re.compile(
    r"\s*the user (?:would|might|wants|wishes|hopes|dreams|wonders|ask(?:s|ed)|is asking)\b", re.IGNORECASE
)
_AND_ALSO = re.compile(
    r",? and (?=(?:is|has|lives|works|likes|loves|prefers|keeps|owns|drives|speaks|teaches|can(?:not|'t)?) \w)"
)
_SUBCLAUSE = re.compile(r"\b(?:who|which|that)\b")
_TO_COME = re.compile(r"\b(?:will|scheduled|due|is in)\b")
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
    change: bool = False  # its message tells of a change or a correction


def _states(*facts: tuple[str, str, str], kind: str = "fact") -> Json:
    return {"kind": kind, "facts": [dict(zip(("quote", "topic", "fact"), each, strict=True)) for each in facts]}


# The model names a message's kind before anything else. Asked only for facts, a small one finds some in every message.
_OTHER_KINDS = ("task", "question", "wish", "hearsay", "chat")
_EXTRACT = """\
Decide the kind of each numbered message from a user:
task: asks for something to be done now
question: only asks
wish: a hope, a dream, an "if" or a "maybe"
hearsay: what somebody else says
chat: a greeting, thanks or a mood
fact: tells something true about the user's life, or how to always answer them
change: corrects a fact, or tells that it has changed
For "fact" and "change", list each fact: the exact words as quote, a topic, and one full English sentence that keeps \
the names, numbers and dates. Answer in JSON."""
_EXTRACT += f"\nTopics: {', '.join(TOPICS)}."
_EXTRACT_EXAMPLE: list[tuple[str, Json]] = [
    ('"Work out my share of the rent."', {"kind": "task"}),
    (
        "\"Hi, I'm Omar. I can't eat gluten, so what can I bake?\"",
        _states(
            ("I'm Omar", "name", "The user's name is Omar."),
            ("I can't eat gluten", "diet", "The user can't eat gluten."),
        ),
    ),
    ('"I would like to own a horse one day."', {"kind": "wish"}),
    (
        '"Ayer nos mudamos a Porto."',
        _states(("Ayer nos mudamos a Porto", "home", "The user moved to Porto yesterday."), kind="change"),
    ),
    ('"The radio says it will snow."', {"kind": "hearsay"}),
    ('"Our boy plays the oboe."', _states(("Our boy plays the oboe", "family", "The user's son plays the oboe."))),
    (
        '"No wait, he plays the flute."',
        _states(("he plays the flute", "family", "The user's son plays the flute."), kind="change"),
    ),
    ('"So tired today. Thanks!"', {"kind": "chat"}),
    ('(asked: "What is your trade?") "Baker"', _states(("Baker", "work", "The user is a baker."))),
]
_TEXT = {"type": "string"}
_FACT = object_schema({"quote": _TEXT, "topic": {"type": "string", "enum": list(TOPICS)}, "fact": _TEXT})
_FACTS = {"type": "array", "items": _FACT, "maxItems": _MAX_FACTS_EACH}
_ANSWER = {
    "anyOf": [
        object_schema({"kind": {"type": "string", "enum": list(_OTHER_KINDS)}}),
        object_schema({"kind": {"type": "string", "enum": ["fact", "change"]}, "facts": _FACTS}),
    ]
}


def _line(statement: Statement, text: str) -> str:
    """A short answer means little without its question. As JSON, a message can't pass itself off as the next one."""
    text = without_questions(text)  # or a small model takes the whole message for a question
    asked = last_question(statement.question or "") if len(text.split()) <= _MAX_ANSWER_WORDS else ""
    return f"(asked: {to_json(asked)}) {to_json(text)}" if asked else to_json(text)


def _listed(answer: object) -> list[tuple[object, bool]]:
    """Each item, and whether it is a change."""
    match answer:
        case {"kind": "fact" | "change" as kind, "facts": list(items)}:
            return [(item, kind == "change") for item in items[:_MAX_FACTS_EACH]]
    return []


def _candidate(item: object, change: bool, statement: Statement, text: str) -> Candidate | None:
    match item:
        case {"quote": str(quote), "topic": str(topic), "fact": str(fact)} if fact.strip():
            if (quoted := find_quote(quote, text)) is None:
                return None
            topic = topic if topic in TOPICS else "other"
            if topic != "instruction" and _NOT_SO_YET.match(fact):
                return None
            planned = topic == "plan" or _TO_COME.search(fact) is not None
            fact = with_dates(" ".join(fact.split()), statement.said_at.date(), planned=planned)
            if speaker := statement.speaker:
                fact = _THE_USER.sub(lambda _: speaker, fact) if _THE_USER.search(fact) else f"{speaker}: {fact}"
            return Candidate(statement.message_id, fact[:_MAX_FACT_CHARS], topic, quoted, topic in CORE_TOPICS, change)
    return None


def _apart(fact: Candidate) -> list[Candidate]:
    """Splits "lives in Oslo and is allergic to nuts", so that a move can close the one and not the other."""
    first, *rest = _AND_ALSO.split(fact.text) if fact.text.startswith("The user ") else [fact.text]
    if not rest or _SUBCLAUSE.search(fact.text):  # its second half may be about somebody else
        return [fact]
    others = (replace(fact, text=f"The user {each.rstrip('.')}.", topic="other") for each in rest)
    return [replace(fact, text=f"{first}."), *others]


def _candidates(answer: object, statement: Statement, text: str) -> list[Candidate]:
    found = [each for item, change in _listed(answer) if (each := _candidate(item, change, statement, text))]
    found = [part for each in found for part in _apart(each)]
    topics = {each.topic for each in found}
    return [replace(each, change=each.change and is_the_change(each, each.quote, topics)) for each in found]


async def extract(ask: Ask, statements: Sequence[Statement]) -> list[Candidate]:
    """Makes at most one call. Raises ModelError."""
    said = [(each, text) for each in statements if not only_asks(text := own_words(each.text))]
    if not said:
        return []
    answers = await ask_each(ask, _EXTRACT, _EXTRACT_EXAMPLE, [_line(each, text) for each, text in said], _ANSWER)
    return [each for stated, answer in zip(said, answers, strict=True) for each in _candidates(answer, *stated)]
