"""The tool `recall`: one search of all that a scope remembers."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from itertools import chain, zip_longest
from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.block_lookup import visible_blocks
from scrubjay.api.routes.mcp.target import Target
from scrubjay.domain.errors import Invalid
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import spoken_text
from scrubjay.domain.records import Json
from scrubjay.domain.search import Filter, Query
from scrubjay.domain.text import to_json
from scrubjay.memory import passages
from scrubjay.memory.forgetting.derived import sentences
from scrubjay.memory.forgetting.removed_text import without_removed_text
from scrubjay.memory.recall.outdated import Outdated, ended
from scrubjay.memory.search.hits import Hit, snippets
from scrubjay.memory.stamps import in_zone
from scrubjay.store import facts, scopes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.tools.builtins.define import about
from scrubjay.tools.builtins.search import RESULTS_CHARS

_MAX_RANKED = 2000  # facts, and sentences of blocks


class Search(Struct, forbid_unknown_fields=True):
    query: Annotated[str, about("Key words or a question.", max_length=1000)]
    limit: Annotated[int, about("The most results to return.", ge=1, le=50)] = 10


class _Recall:
    def __init__(self, target: Target, query: Query, held: Sequence[Fact]) -> None:
        self._target, self._query, self._facts = target, query, held
        self._store, self._search = target.call.store, target.call.node.search

    def _result(self, id: str, kind: str, at: datetime, text: str) -> Json:
        return {"id": id, "kind": kind, "date": in_zone(at, self._query.timezone or "UTC").date(), "text": text}

    async def _ranked(self, texts: Sequence[str]) -> list[int]:
        hits = await self._search.rank_texts(texts, self._query, self._target.agent.embedding) if texts else []
        return [hit.record for hit in hits]

    @staticmethod
    async def _snippets(hits: Sequence[Hit[Any]], texts: Sequence[str]) -> list[str]:
        return await asyncio.to_thread(snippets, hits, texts, RESULTS_CHARS)

    async def memories(self) -> list[Json]:
        hits = await passages.find(self._search, self._store, self._target.scope, self._target.agent.id, self._query)
        texts = await self._snippets(hits, [hit.record.text for hit in hits])
        found = zip((hit.record for hit in hits), texts, strict=True)
        return [self._result(passage.id, "memory", passage.created_at, text) for passage, text in found]

    async def facts(self) -> list[Json]:
        current = [fact for fact in self._facts if fact.current]
        found = [current[index] for index in await self._ranked([fact.text for fact in current])]
        return [self._result(fact.id, "fact", fact.valid_from, fact.text) for fact in found]

    async def blocks(self) -> list[Json]:
        held = await visible_blocks(self._target.call, self._store, self._target.agent.id)
        lines = [(block, text) for block in held for text in sentences(block.value)][:_MAX_RANKED]
        found = [lines[index] for index in await self._ranked([text for _, text in lines])]
        return [{"id": block.id, "kind": "block", "label": block.label, "text": text} for block, text in found]

    async def messages(self) -> list[Json]:
        """Without what was taken back since, and without what helpers said in conversations of their own."""
        target, store = self._target, self._store
        if not target.may("read_messages"):
            return []
        query = replace(self._query, only=Filter(roles=("user", "assistant")))
        hits = await self._search.history(store, [target.scope], query)
        held = await CONVERSATIONS.by_ids(store, {hit.record.conversation_id for hit in hits})
        others = {id for id, conversation in held.items() if conversation.agent_id != target.agent.id}
        hits = [hit for hit in hits if hit.record.conversation_id not in others]
        if token := target.call.caller.token:
            hits = [hit for hit in hits if MessageFilter(token).message(hit.record)]
        masked = await without_removed_text(store, target.agent.id, [hit.record for hit in hits])
        sources = await MESSAGES.by_ids(store, {fact.message_id for fact in ended(self._facts) if fact.message_id})
        outdated, texts = Outdated(self._facts, sources), await self._snippets(hits, list(map(spoken_text, masked)))
        return [
            self._result(message.id, f"{message.role} message", message.created_at, text)
            for message, text in zip(masked, texts, strict=True)
            if not outdated.includes(message, text)
        ]


async def recall(target: Target, args: Search) -> str:
    """Scores of separate searches don't compare, so the kinds take turns."""
    if not args.query.strip():
        raise Invalid("The query is empty.")
    store = target.call.store
    timezone = await scopes.timezone_of(store, target.scope.user_id) or target.agent.zone
    query = Query(args.query, args.limit, timezone=timezone)
    search = _Recall(target, query, await facts.of_scopes(store, [target.scope.id], _MAX_RANKED))
    kinds = await asyncio.gather(search.memories(), search.facts(), search.blocks(), search.messages())
    return to_json(list(filter(None, chain.from_iterable(zip_longest(*kinds))))[: args.limit])
