"""A bundle's facts, and which of its messages they have been extracted from."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.facts import SourceState
from scrubjay.domain.scopes import Scope
from scrubjay.memory.facts.quotes import find_quote
from scrubjay.store import fact_queue, transfers
from scrubjay.store.facts import FACTS
from scrubjay.store.sql import Sql, Tx, batches
from scrubjay.transfer.bundle import Bundle


async def add_facts(sql: Sql, bundle: Bundle, scopes: Sequence[Scope]) -> None:
    """A quote is part of a message, so it travels only with those words of that message."""
    texts = {message.id: message.text for history in bundle.histories for message in history.messages}
    for fact in await transfers.in_scopes(sql, FACTS, [scope.id for scope in scopes]):
        if (text := texts.get(fact.message_id or "")) is None:
            fact = replace(fact, message_id=None)
        quoted = text and (fact.quote in text or find_quote(fact.quote, text))
        bundle.facts.append(fact if quoted else replace(fact, quote=""))
    bundle.fact_sources.update(await fact_queue.states(sql, list(texts)))


async def store_facts(tx: Tx, bundle: Bundle) -> None:
    """Waiting messages are read with the scope's next ones, or on request, so that an import calls no model."""
    if not (bundle.facts or bundle.fact_sources):
        return
    scopes = {each.id: each for each in (*bundle.scopes, *(Scope(member.agent.id) for member in bundle.agents))}
    scope_of = {m.id: history.conversation.scope.id for history in bundle.histories for m in history.messages}
    seqs = await transfers.stored_seqs(tx, list(scope_of))
    sources: dict[tuple[str, SourceState], list[int]] = {}
    for id, state in bundle.fact_sources.items():
        if id in seqs and scope_of[id] in scopes:
            sources.setdefault((scope_of[id], state), []).append(seqs[id])
    facts = [fact for fact in bundle.facts if fact.scope_id in scopes]
    for scope_id in sorted({*(fact.scope_id for fact in facts), *(id for id, _ in sources)}):
        await fact_queue.lock_job(tx, scopes[scope_id])
    for (scope_id, state), listed in sources.items():
        for some in batches(listed):
            await fact_queue.add(tx, scope_id, some, state)
    known = await FACTS.by_ids(tx, [fact.id for fact in facts])
    new = [fact if fact.message_id in seqs else replace(fact, message_id=None, quote="") for fact in facts]
    await FACTS.insert_many(tx, [fact for fact in new if fact.id not in known])
