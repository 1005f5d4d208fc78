"""Chooses what a turn is shown.

It goes in a note before the user's message and stays there, so the prompt's cached prefix holds. A later turn gets only
what no note shows yet. A note leaves the window only when something in it has stopped being true.
"""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, zip_longest
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import Passage
from scrubjay.domain.attachments import searched_text
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message
from scrubjay.domain.recall_notes import Line, is_recall_note, lines_of, new_note
from scrubjay.domain.records import micros, now
from scrubjay.domain.scopes import Scope
from scrubjay.domain.search import Filter, Query
from scrubjay.domain.text import estimate_tokens
from scrubjay.memory import passages
from scrubjay.memory.facts.sources import PERSONAL_ENTRIES
from scrubjay.memory.forgetting.removed_text import without_removed_text
from scrubjay.memory.recall import cues, lines
from scrubjay.memory.recall.outdated import Outdated, ended
from scrubjay.memory.search.engine import Search
from scrubjay.memory.search.hits import Hit
from scrubjay.memory.search.periods import period_in
from scrubjay.store import fact_queue, facts
from scrubjay.store.archives import PASSAGES
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store

_TIMEOUT_SECONDS = 0.25  # an embedder that has yet to start serves the next turn
_MAX_QUERY_CHARS = 1000
_MAX_SNIPPET_CHARS = 600
_MAX_FACTS = 2000  # the newest that are ranked
_FEW_FACTS = 12  # so few cost less to show than a miss would
_MAX_UNREAD = 4
_TOKENS_EACH = 200  # of the budget, for each of `count`
_MIN_TOKENS = 600


class Request(Struct, frozen=True):
    scope: Scope
    agent: Agent
    window: Sequence[Message]
    count: int  # of messages and passages
    context_window: int
    timezone: str
    keeps_facts: bool


class Recalled(NamedTuple):
    note: Message | None = None
    stale_note_ids: Sequence[str] = ()


class _Record(NamedTuple):
    at: datetime
    line: Line


class _Budget:
    def __init__(self, tokens: int) -> None:
        self.left = tokens

    def take(self, wanted: Iterable[Line], share: float = 1.0) -> list[Line]:
        """Those that fit in this share of what is left."""
        floor, taken = self.left * (1 - share), []
        for line in wanted:
            if self.left - (size := estimate_tokens(line.text)) >= floor:
                self.left -= size
                taken.append(line)
        return taken


async def recall(search: Search, store: Store, request: Request) -> Recalled:
    inputs = (m for m in reversed(request.window) if m.role in ("user", "system"))
    asked = next((message for message in inputs if message.origin not in ("note", "heartbeat")), None)
    if asked is None:
        return Recalled()
    held = await facts.of_scopes(store, request.scope.readable_ids, _MAX_FACTS)
    notes = {m.id: found for m in request.window if m.agent_id == request.agent.id and (found := lines_of(m))}
    shown_ids = {line.id for found in notes.values() for line in found}
    archived = await PASSAGES.by_ids(store, {id for id in shown_ids if id.startswith("passage-")})
    message_ids = {id for id in shown_ids if id.startswith("message-")}
    message_ids |= {fact.message_id for fact in ended(held) if fact.message_id}
    stored = await MESSAGES.by_ids(store, message_ids)
    outdated, by_id = Outdated(held, stored), {fact.id: fact for fact in held if not fact.deleted}

    def holds(line: Line) -> bool:
        if line.id.startswith("fact-"):
            return line.id in by_id and lines.fact_line(by_id[line.id], request.timezone) == line
        if line.id.startswith("message-"):
            return line.id in stored and not outdated.includes(stored[line.id], lines.snippet_in(line))
        return line.id in archived

    stale = [id for id, found in notes.items() if not all(map(holds, found))]
    seen = {line.id for id, found in notes.items() if id not in stale for line in found}
    seen |= {message.id for message in request.window}
    shown = await _Selection(search, store, request, asked, seen).lines(list(by_id.values()), outdated)
    first = not any(is_recall_note(message) and message.id not in stale for message in request.window)
    if request.keeps_facts and first and not any(fact.current for fact in held) and cues.asks(asked):
        shown.append(lines.NOTHING_ELSE)
    return Recalled(new_note(request.agent.id, shown) if shown else None, stale)


class _Selection:
    """`seen` has the ids of what the model can see already."""

    def __init__(self, search: Search, store: Store, request: Request, asked: Message, seen: set[str]) -> None:
        self._search, self._store, self._request, self._asked, self._seen = search, store, request, asked, seen
        self._query = Query(
            asked.own_text[:_MAX_QUERY_CHARS].strip(),
            request.count,
            timezone=request.timezone,
            timeout=_TIMEOUT_SECONDS,
            strict=True,
            fresh=False,
        )

    async def lines(self, held: Sequence[Fact], outdated: Outdated) -> list[Line]:
        request, zone = self._request, self._request.timezone
        (core, relevant, former), (unread, found) = await asyncio.gather(self._facts(held), self._records(outdated))
        budget = _Budget(min(max(request.count * _TOKENS_EACH, _MIN_TOKENS), request.context_window // 8))
        taken = budget.take((lines.fact_line(fact, zone) for fact in relevant), 0.3)
        taken += budget.take((lines.fact_line(fact, zone) for fact in core if fact not in relevant), 0.5)
        taken += budget.take((lines.fact_line(fact, zone) for fact in former), 0.3)
        # A short message says no more than its facts do.
        told = {fact.message_id: fact for fact in held if fact.id in self._seen or fact.id in dict(taken)}
        found = [each for each in found if not _adds_nothing(each.line, told.get(each.line.id))]
        records = sorted({each.line.id: each for each in (*unread, *found)}.values(), key=lambda r: micros(r.at))
        taken += budget.take({each.line.id: each.line for each in (*unread, *found)}.values())
        by_id = {line.id: line for line in taken}
        sections = {
            lines.FORMER_FACTS: [fact.id for fact in held if not fact.current],
            lines.FACTS: [fact.id for fact in held if fact.current],
            lines.RECORDS: [each.line.id for each in records],
        }
        filled = {heading: [by_id[id] for id in ids if id in by_id] for heading, ids in sections.items()}
        return [line for heading, section in filled.items() if section for line in (heading, *section)]

    async def _facts(self, held: Sequence[Fact]) -> tuple[list[Fact], list[Fact], list[Fact]]:
        """The core ones, those that bear on the message, and the superseded ones that it asks about."""
        current = [fact for fact in held if fact.current]
        core = [fact for fact in reversed(current) if fact.core or len(current) <= _FEW_FACTS]
        relevant = await self._ranked(current) if len(current) > _FEW_FACTS else []
        former = self._asked_about([fact for fact in held if fact.valid_to])
        if len(former) > self._request.count:
            successors = {fact.id for fact in relevant}
            ranked = [*await self._ranked(former), *(fact for fact in former if fact.replaced_by in successors)]
            former = list({fact.id: fact for fact in ranked}.values())
        return self._unseen(core), self._unseen(relevant), self._unseen(former)

    def _asked_about(self, superseded: Sequence[Fact]) -> list[Fact]:
        if not superseded or cues.asks_about_the_past(self._query.text):
            return list(superseded)
        period = period_in(self._query.text, self._request.timezone, moment := now())
        if period is None or period.end >= moment:
            return []
        start, end = micros(period.start), micros(period.end)
        return [f for f in superseded if f.valid_to and micros(f.valid_from) <= end and micros(f.valid_to) >= start]

    def _unseen(self, some: Iterable[Fact]) -> list[Fact]:
        """A fact whose source is in the window is seen too, unless it has been corrected since."""
        seen, in_window = self._seen, {message.id for message in self._request.window}
        return [f for f in some if f.id not in seen and (f.retracted_at or f.message_id not in in_window)]

    async def _ranked(self, some: Sequence[Fact]) -> list[Fact]:
        if not self._query.text:
            return []
        query, embedding = replace(self._query, limit=2 * self._request.count), self._request.agent.embedding
        hits = await self._search.rank_texts([fact.text for fact in some], query, embedding=embedding)
        return [some[hit.record] for hit in hits]

    async def _records(self, outdated: Outdated) -> tuple[list[_Record], list[_Record]]:
        """The newest statements that wait for fact extraction, and the best older messages and passages."""
        request, store, query = self._request, self._store, self._query
        waiting = await fact_queue.waiting_messages(store, request.scope.readable_ids, 4 * _MAX_UNREAD)
        unread = [Hit(m) for m in reversed(waiting) if m.id not in self._seen and cues.tells_of_writer(m)]
        said: list[Hit[Message]] = []
        saved: list[Hit[Passage]] = []
        if query.text:
            # More are asked for than are shown, as some are dropped below.
            in_history = replace(query, limit=2 * request.count, only=Filter(unseen_in=self._asked.conversation_id))
            said, saved = await asyncio.gather(
                self._search.history(store, [request.scope], in_history),
                passages.find(self._search, store, request.scope, request.agent.id, query),
            )
        from_history = await self._messages(await self._from_people(said), outdated)
        from_archive = list(map(self._passage, saved))
        best = list(filter(None, chain.from_iterable(zip_longest(from_archive, from_history))))[: request.count]
        # What search found has the better snippet, so it replaces its twin among the unread.
        return await self._messages(unread[:_MAX_UNREAD], outdated), [r for r in best if r.line.id not in self._seen]

    async def _from_people(self, hits: Sequence[Hit[Message]]) -> list[Hit[Message]]:
        """Only turns that a person started. A webhook's text is untrusted, and must not follow the agent around."""
        runs = await RUNS.by_ids(self._store, {hit.record.run_id for hit in hits if hit.record.run_id})
        others = {id for id, run in runs.items() if run.request.entry not in PERSONAL_ENTRIES}
        return [hit for hit in hits if hit.record.run_id not in others and not cues.tells_nothing(hit.record)]

    def _passage(self, hit: Hit[Passage]) -> _Record:
        snippet = hit.snippet(hit.record.text, _MAX_SNIPPET_CHARS)
        return _Record(hit.record.created_at, lines.passage_line(hit.record, snippet, self._request.timezone))

    async def _messages(self, hits: Sequence[Hit[Message]], outdated: Outdated) -> list[_Record]:
        if not hits:
            return []
        masked = await without_removed_text(self._store, self._request.agent.id, [hit.record for hit in hits])
        snippets = [hit.snippet(searched_text(m), _MAX_SNIPPET_CHARS) for hit, m in zip(hits, masked, strict=True)]
        return [
            _Record(message.created_at, lines.message_line(message, snippet, self._request.timezone))
            for message, snippet in zip(masked, snippets, strict=True)
            if not outdated.includes(message, snippet)
        ]


def _adds_nothing(line: Line, fact: Fact | None) -> bool:
    return fact is not None and len(lines.snippet_in(line)) <= len(fact.quote) + 30
