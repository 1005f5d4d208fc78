"""Finds what there is to forget about a subject. Unlike a ranked search, it gives only what has every word."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from scrubjay.domain.attachments import searched_text
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.scopes import Scope
from scrubjay.domain.search import Query
from scrubjay.memory.forgetting.derived import key_words, sentences
from scrubjay.memory.passages import readable
from scrubjay.memory.search import indexer
from scrubjay.memory.search.engine import Search
from scrubjay.memory.search.terms import names, stem, words
from scrubjay.store import facts, merges
from scrubjay.store.agents import AGENTS
from scrubjay.store.erasure import find
from scrubjay.store.erasure.find import AgentRecords
from scrubjay.store.sql import Store


class Match(NamedTuple):
    id: str
    kind: str  # a message's role, "passage", "fact" or "block"
    created_at: datetime
    text: str


def _wanted(query: str) -> set[str]:
    if not (wanted := key_words(query) | set(words(" ".join(names(query))))):
        raise Invalid("The query needs a word to look for, other than the most common ones.")
    return set(map(stem, wanted))


def _has(wanted: set[str], text: str) -> bool:
    return wanted <= set(map(stem, words(text)))


def tool_text(message: Message) -> str:
    """The calls and results of a message that says nothing to the user."""
    texts = [*(call.arguments for call in message.calls), *(result.text for result in message.results)]
    return "" if spoken_text(message) else "\n".join(texts).replace("\\n", "\n")


def has_every_word(query: str, text: str) -> bool:
    return _has(_wanted(query), text)


def matching_sentences(query: str, versions: Sequence[BlockVersion]) -> list[str]:
    wanted = _wanted(query)
    written = dict.fromkeys(s for each in versions for s in sentences(f"{each.value}\n{each.description or ''}"))
    return [sentence for sentence in written if _has(wanted, sentence)]


async def find_in_scopes(search: Search, store: Store, scopes: Sequence[Scope], query: str, limit: int) -> list[Match]:
    """The scopes are of one agent and audience. `limit` is for each of messages, passages and tool calls."""
    wanted, full_text, agent_id = _wanted(query), Query(query, limit, "fts", timezone=None), scopes[0].agent_id
    agent = await AGENTS.get(store, agent_id)
    archive_ids = sorted({id for scope in scopes for id in (await readable(store, scope, agent_id)).whole})
    await indexer.catch_up(store, sorted({id for scope in scopes for id in scope.readable_ids}), whole=True)
    messages = [hit.record for hit in await search.history(store, scopes, full_text)]
    records = await AgentRecords.of(store, [agent_id], scopes[0].audience)
    messages += await records.summaries_since(agent)
    passages = [hit.record for hit in await search.memories(store, archive_ids, full_text)]
    passages += [each for id in archive_ids for each in await merges.hidden_in(store, id)]  # no index has them
    found = [Match(each.id, each.role, each.created_at, searched_text(each)) for each in messages]
    found += [Match(each.id, "passage", each.created_at, each.text) for each in passages]
    held = await facts.of_scopes(store, [scope.id for scope in scopes])
    found += [Match(each.id, "fact", each.created_at, each.text) for each in held]
    found = sorted((match for match in found if _has(wanted, match.text)), key=lambda match: match.created_at)
    longest = max(re.findall(r"\w+", query) or [query], key=len)
    used = [(each, tool_text(each)) for each in await records.tool_messages(longest)]
    found += [Match(each.id, "tool", each.created_at, text) for each, text in used if _has(wanted, text)][:limit]
    for block_id in sorted(await records.block_ids()):
        versions = await find.versions_of(store, block_id)
        if matching := matching_sentences(query, versions):
            found.append(Match(block_id, "block", versions[-1].created_at, "\n".join(matching)))
    return found
