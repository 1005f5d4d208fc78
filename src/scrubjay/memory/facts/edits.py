"""Corrects and deletes facts at a person's request."""

from typing import Any

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict, Invalid, Malformed
from scrubjay.domain.facts import MAX_FACT_CHARS, Fact
from scrubjay.domain.records import from_micros, micros, now
from scrubjay.domain.scopes import Scope
from scrubjay.memory.facts.timeline import digest
from scrubjay.memory.withdrawal import withdraw
from scrubjay.store import fact_queue, scopes
from scrubjay.store.facts import FACTS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql, Store, Tx

_MAX_CHARS = {"text": MAX_FACT_CHARS, "topic": 100}
_CLOCK_SKEW = 300_000_000  # microseconds by which a client's "now" may be ahead of ours


async def get(sql: Sql, id: str) -> tuple[Fact, Scope]:
    fact = await FACTS.get(sql, id)
    if fact.deleted or (scope := await scopes.find(sql, fact.scope_id)) is None:
        raise FACTS.missing(id)
    return fact, scope


async def _lock(tx: Tx, id: str) -> Fact:
    await fact_queue.lock_job(tx, (await get(tx, id))[1])
    return (await get(tx, id))[0]


def _retracted(fact: Fact, **changes: Any) -> Fact:
    digests = dict.fromkeys((*fact.digests, digest(fact.text), digest(fact.quote)))
    return replace(fact, retracted_at=now(), digests=tuple(digests), **changes)


async def erase(tx: Tx, id: str) -> None:
    """Leaves only what keeps the fact from being extracted or recalled again."""
    fact = await _lock(tx, id)
    source = await MESSAGES.find(tx, fact.message_id) if fact.message_id and fact.quote else None
    start = source.own_text.find(fact.quote) if source else -1
    span = (start, start + len(fact.quote)) if start >= 0 else None
    await FACTS.update(tx, _retracted(fact, text="", topic="", quote="", quote_span=span, core=False))


async def delete(store: Store, id: str) -> None:
    _, scope = await get(store, id)
    await store.write(lambda tx: erase(tx, id))
    await withdraw(store, scope, [id])


def _checked(changes: dict[str, Any]) -> dict[str, Any]:
    if not changes:
        raise Malformed("Give what is to change: text, topic, core or valid_to.")
    lines = {name: " ".join(changes[name].split()) for name in changes.keys() & _MAX_CHARS}
    for name, line in lines.items():
        if not 0 < len(line) <= _MAX_CHARS[name]:
            raise Malformed(f"A fact's {name} must have from 1 to {_MAX_CHARS[name]:,} characters.")
    if moment := changes.get("valid_to"):
        if micros(moment) > micros(now()) + _CLOCK_SKEW:
            raise Malformed("valid_to can't be in the future.")
        return changes | lines | {"valid_to": from_micros(min(max(micros(moment), 0), micros(now())))}
    return changes | lines


async def correct(store: Store, id: str, changes: dict[str, Any], expected_text: str | None = None) -> Fact:
    """`changes` may have `text`, `topic`, `core` and `valid_to`."""
    changes = _checked(changes)

    async def work(tx: Tx) -> tuple[Fact, Fact]:
        old = await _lock(tx, id)
        if expected_text not in (None, old.text):
            raise Conflict("The fact's text has changed. Read it again.")
        new = _retracted(old, **changes) if changes.get("text", old.text) != old.text else replace(old, **changes)
        if new.valid_to and micros(new.valid_to) < micros(new.valid_from):
            raise Invalid(f"valid_to can't be before the fact was stated, on {new.valid_from:%Y-%m-%d at %H:%M} UTC.")
        new = replace(new, replaced_by=new.valid_to and new.replaced_by, updated_at=now())
        await FACTS.update(tx, new)
        return old, new

    _, scope = await get(store, id)
    old, new = await store.write(work)
    if old.text != new.text or old.current != new.current:
        await withdraw(store, scope, [id])
    return new
