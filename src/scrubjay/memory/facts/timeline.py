"""Works new facts into a scope's known ones. Which of two rivals holds follows from when each was said."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.facts import Fact
from scrubjay.domain.records import micros
from scrubjay.memory.facts.comparison import Verdict


def digest(text: str) -> str:
    """The same for wordings that differ only in case, spacing and the final stop."""
    return hashlib.sha256(" ".join(text.casefold().split()).rstrip(".!。").encode()).hexdigest()[:16]


def is_retracted(new: Fact, held: Sequence[Fact]) -> bool:
    """Whether somebody has corrected or deleted the same fact since this was said."""
    digests = {digest(new.text), digest(new.quote)}
    return any(
        old.retracted_at and micros(new.valid_from) <= micros(old.retracted_at) and digests & {*old.digests}
        for old in held
    )


def _since(fact: Fact) -> int:
    """A correction is newer than anything that was said before it."""
    return micros(fact.retracted_at or fact.valid_from)


def _held_when_said(old: Fact, new: Fact) -> bool:
    return old.valid_to is None or micros(new.valid_from) < micros(old.valid_to)


def merge(held: Sequence[Fact], known: Sequence[Fact], new: Sequence[Fact], verdicts: Sequence[Verdict]) -> list[Fact]:
    """The facts to add or change. `held` is as the store has them now, and `known` as the verdicts saw them."""
    facts = {fact.id: fact for fact in held}
    before, judged = dict(facts), [*known, *new]
    wordings: dict[str, list[str]] = {}
    for fact in held:
        wordings.setdefault(digest(fact.text), []).append(fact.id)
    for fact, verdict in zip(new, verdicts, strict=True):
        twins = [facts[id] for id in wordings.get(digest(fact.text), ())]
        if is_retracted(fact, held) or any(_held_when_said(twin, fact) for twin in twins):
            continue
        # What a verdict calls a repeat may have been closed earlier in this batch. Then it has become true again.
        returns = [twin.replaced_by for twin in twins if twin.replaced_by and twin != before.get(twin.id)]
        if verdict.repeat and not returns:
            continue
        seen = [judged[index] for index in verdict.replaces]
        rival_ids = [each.id for each in seen if each.id in facts and facts[each.id].text == each.text]
        for rival in (facts[id] for id in (*rival_ids, *returns) if id in facts):
            if _since(rival) <= micros(fact.valid_from):
                if rival.current:
                    facts[rival.id] = replace(rival, valid_to=fact.valid_from, replaced_by=fact.id)
            elif fact.valid_to is None or micros(rival.valid_from) < micros(fact.valid_to):
                fact = replace(fact, valid_to=max(rival.valid_from, fact.valid_from, key=micros), replaced_by=rival.id)
        facts[fact.id] = fact
        wordings.setdefault(digest(fact.text), []).append(fact.id)
    return [fact for fact in facts.values() if fact != before.get(fact.id)]
