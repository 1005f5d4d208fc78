"""Asks a model which lasting facts some messages state, and which older facts those make untrue.

These are two calls, because a small model that is shown the known facts copies them back and misses the new ones.
"""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any, Protocol

from msgspec import Struct

from scrubjay.domain.errors import Malformed, ModelError
from scrubjay.domain.messages import new_message
from scrubjay.domain.prompts import ModelSettings, Prompt
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json, to_json
from scrubjay.memory.facts.quotes import find_quote, only_asks, own_words
from scrubjay.memory.search.english import STOP_WORDS
from scrubjay.memory.search.terms import stem, words

Ask = Callable[[Prompt], Awaitable[str]]

CORE_TOPICS = ("name", "home", "work", "family", "health", "diet", "instruction")
TOPICS = (*CORE_TOPICS, "pet", "preference", "hobby", "possession", "plan", "event", "other")
_MAX_FACTS_EACH = 8
_MAX_FACT_CHARS = 400
_MAX_RIVALS = 4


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


class KnownFact(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def topic(self) -> str: ...


class Verdict(Struct, frozen=True):
    repeat: bool = False
    replaces: tuple[int, ...] = ()  # positions in the known facts followed by the new ones


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _numbered(lines: Sequence[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))


async def _ask_each(
    ask: Ask, instructions: str, example: Sequence[tuple[str, Any]], lines: Sequence[str], schema: Json
) -> list[Any]:
    """An answer for each line. Each has a key of its own, so that the model can't pass over one."""
    keys = [str(number) for number in range(1, len(lines) + 1)]
    messages = [
        new_message("user", _numbered([line for line, _ in example])),
        new_message("assistant", to_json({str(number): answer for number, (_, answer) in enumerate(example, 1)})),
        new_message("user", _numbered(lines)),
    ]
    wanted = {"type": "json_schema", "json_schema": {"name": "answers", "schema": _object(dict.fromkeys(keys, schema))}}
    reply = await ask(Prompt(instructions, messages, settings=ModelSettings(temperature=0, response_format=wanted)))
    try:  # a provider that takes no schema may wrap the object in a code fence
        answers = parse_json(reply[reply.find("{") : reply.rfind("}") + 1])
    except Malformed as error:
        raise ModelError("empty", "The model's answer about facts is not JSON.") from error
    return [answers.get(key) for key in keys]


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
        '"Hi, I\'m Omar. I can\'t eat gluten, so what can I bake?"',
        [
            _fact("I'm Omar", "name", "The user's name is Omar."),
            _fact("I can't eat gluten", "diet", "The user can't eat gluten."),
        ],
    ),
    ('"Write a note to my landlord."', []),
    ('"Trabajo de noche en una panadería."', [_fact("Trabajo de noche en una panadería", "work", "The user works nights in a bakery.")]),
    ('"I wish I had a horse. Maybe one day."', []),
    ('"Oops, my son is 9, not 8."', [_fact("my son is 9", "family", "The user's son is 9.")]),
    ('"So tired today. Thanks for the help!"', []),
    ('"We sold the van last Monday."', [_fact("We sold the van last Monday", "possession", "The user sold their van last Monday.")]),
    ('"The ad says I could be a pilot in six weeks."', []),
    ('(asked: "Where are you based?") "Porto"', [_fact("Porto", "home", "The user lives in Porto.")]),
]
_TEXT = {"type": "string"}
_FACTS = {
    "type": "array",
    "items": _object({"quote": _TEXT, "topic": {"type": "string", "enum": list(TOPICS)}, "fact": _TEXT}),
    "maxItems": _MAX_FACTS_EACH,
}


async def extract(ask: Ask, statements: Sequence[Statement]) -> list[Candidate]:
    """Makes at most one call. Raises ModelError."""
    said = [(each, text) for each in statements if not only_asks(text := own_words(each.text))]
    if not said:
        return []
    answers = await _ask_each(ask, _EXTRACT, _EXTRACT_EXAMPLE, [to_json(text) for _, text in said], _FACTS)
    found = []
    for (statement, text), answer in zip(said, answers, strict=True):
        for item in answer[:_MAX_FACTS_EACH] if isinstance(answer, list) else ():
            match item:
                case {"quote": str(quote), "topic": str(topic), "fact": str(fact)} if fact.strip():
                    if quoted := find_quote(quote, text):
                        fact = " ".join(fact.split())[:_MAX_FACT_CHARS]
                        found.append(Candidate(statement.message_id, fact, topic, quoted, topic in CORE_TOPICS))
    return found


_COMPARE = (
    "Each line has an old fact about a user, and a new one. Answer in JSON, for each line:\n"
    '"same" if the new fact only repeats the old one,\n'
    '"changed" if the old fact is no longer true,\n'
    '"both" if both facts can be true together.'
)
_COMPARE_EXAMPLE = [
    ("Old: The user plays chess. New: The user plays the flute.", "both"),
    ("Old: The user is a baker. New: The user now works as a bus driver.", "changed"),
    ("Old: The user has a son called Ali. New: The user's son is named Ali.", "same"),
    ("Old: The user can't eat eggs. New: The user can't eat soy.", "both"),
    ("Old: The user's exam is on 3 May. New: The user's exam is on 9 May.", "changed"),
    ("Old: The user lives in Porto. New: The user's aunt lives in Faro.", "both"),
    ("Old: The user has a van. New: The user sold their van.", "changed"),
]


def _terms(text: str) -> set[str]:
    return {stem(word) for word in words(text) if word not in STOP_WORDS} - {"user"}


async def reconcile(ask: Ask, known: Sequence[KnownFact], new: Sequence[Candidate]) -> list[Verdict]:
    """Makes at most one call. Raises ModelError."""
    facts: list[KnownFact] = [*known, *new]
    terms = [_terms(fact.text) for fact in facts]
    pairs = []
    for at in range(len(known), len(facts)):
        scores = {i: len(terms[i] & terms[at]) + (facts[i].topic == facts[at].topic) for i in range(at)}
        pairs += [(i, at) for i in sorted(scores, key=lambda i: (-scores[i], -i))[:_MAX_RIVALS] if scores[i]]
    lines = [f"Old: {facts[old].text} New: {facts[at].text}" for old, at in pairs]
    schema = {"type": "string", "enum": ["same", "changed", "both"]}
    answers = dict(zip(pairs, await _ask_each(ask, _COMPARE, _COMPARE_EXAMPLE, lines, schema), strict=True)) if pairs else {}
    return [
        Verdict(
            any(answer == "same" for (_, later), answer in answers.items() if later == at),
            tuple(old for (old, later), answer in answers.items() if later == at and answer == "changed"),
        )
        for at in range(len(known), len(facts))
    ]
