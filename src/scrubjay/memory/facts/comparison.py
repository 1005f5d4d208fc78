"""Asks a model which older facts a new one repeats or makes untrue.

This is a call of its own, because a small model that is shown the known facts while it extracts copies them back.
"""

from collections.abc import Sequence

from msgspec import Struct

from scrubjay.memory.facts.evidence import Worded, content_terms, is_a_move, may_repeat, may_replace
from scrubjay.memory.facts.extractor import Candidate
from scrubjay.memory.facts.questions import Ask, ask_each

_MAX_RIVALS = 4


class Verdict(Struct, frozen=True):
    repeat: bool = False
    replaces: tuple[int, ...] = ()  # positions in the known facts followed by the new ones


_COMPARE = (
    "Each line has an old fact about a user, and a new one. Answer in JSON, for each line:\n"
    '"same" if the new fact only repeats the old one,\n'
    '"changed" if the old fact is no longer true,\n'
    '"both" if both facts can be true together.'
)
_ANSWER = {"type": "string", "enum": ["same", "changed", "both"]}
_COMPARE_EXAMPLE = [
    ("Old: The user plays chess. New: The user plays the flute.", "both"),
    ("Old: The user is a baker. New: The user now works as a bus driver.", "changed"),
    ("Old: The user has a son called Ali. New: The user's son is named Ali.", "same"),
    ("Old: The user lives in Porto. New: The user's aunt lives in Faro.", "both"),
    ("Old: The user has a van. New: The user sold their van.", "changed"),
]


def _rivals(facts: Sequence[Worded], terms: Sequence[set[str]], at: int) -> list[int]:
    """The earlier facts that have the most in common with this one, newest first among equals."""
    topic = facts[at].topic
    scores = {old: len(terms[old] & terms[at]) + (facts[old].topic == topic != "other") for old in range(at)}
    return sorted(filter(scores.get, scores), key=lambda old: (-scores[old], -old))[:_MAX_RIVALS]


async def reconcile(ask: Ask, known: Sequence[Worded], new: Sequence[Candidate]) -> list[Verdict]:
    """One verdict for each new fact, from at most one call. Raises ModelError."""
    facts: list[Worded] = [*known, *new]
    terms, positions = [content_terms(fact.text) for fact in facts], range(len(known), len(facts))
    pairs = [(old, at) for at in positions for old in _rivals(facts, terms, at)]
    lines = [f"Old: {facts[old].text} New: {facts[at].text}" for old, at in pairs]
    answers = await ask_each(ask, _COMPARE, _COMPARE_EXAMPLE, lines, _ANSWER) if pairs else []
    repeats, replaced = set[int](), {at: list[int]() for at in positions}
    for (old, at), answer in zip(pairs, answers, strict=True):
        fact = new[at - len(known)]
        if is_a_move(facts[old], fact):
            replaced[at].append(old)
        elif answer == "same" and may_repeat(facts[old], fact):
            repeats.add(at)
        elif answer == "changed" and may_replace(facts[old], fact, quote=fact.quote, announced=fact.change):
            replaced[at].append(old)
    return [Verdict(at in repeats, tuple(replaced[at])) for at in positions]
