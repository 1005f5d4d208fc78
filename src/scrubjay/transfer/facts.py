"""A bundle's facts, and which of its messages they have been extracted from."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from scrubjay.domain.facts import Fact, SourceState
from scrubjay.domain.messages import Message
from scrubjay.domain.scopes import Scope
from scrubjay.memory.facts.quotes import find_quote
from scrubjay.store import fact_queue, transfers
from scrubjay.store.facts import FACTS
from scrubjay.store.sql import Sql, Tx, batches
from scrubjay.transfer.bundle import Bundle


class ExportedFacts:
    """A quote is part of a message, so it travels only with those words of that message."""

    def __init__(self, sql: Sql, facts: Sequence[Fact]) -> None:
        self._sql = sql
        self._cited = {fact.message_id for fact in facts}
        self._texts: dict[str | None, str] = {}
        self.sources: dict[str, SourceState] = {}  # by message id

    async def note(self, exported: Sequence[Message]) -> None:
        self._texts |= {message.id: message.text for message in exported if message.id in self._cited}
        self.sources |= await fact_queue.states(self._sql, [message.id for message in exported])

    def shown(self, fact: Fact) -> Fact:
        """Call it once all messages have been noted."""
        if (text := self._texts.get(fact.message_id)) is None:
            fact = replace(fact, message_id=None)
        return fact if text and (fact.quote in text or find_quote(fact.quote, text)) else replace(fact, quote="")


async def store_facts(tx: Tx, bundle: Bundle, states: Mapping[str, SourceState]) -> None:
    """Waiting messages are read with the scope's next ones, or on request, so that an import calls no model."""
    if not (bundle.facts or states):
        return
    scopes = {each.id: each for each in (*bundle.scopes, *(Scope(member.agent.id) for member in bundle.agents))}
    scope_of = {m.id: history.conversation.scope.id for history in bundle.histories for m in history.messages}
    cited = {*states, *(fact.message_id for fact in bundle.facts)}
    seqs = await transfers.stored_seqs(tx, [id for id in scope_of if id in cited])
    sources: dict[tuple[str, SourceState], list[int]] = {}
    for id, state in states.items():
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
