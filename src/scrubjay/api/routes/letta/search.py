"""Search of messages, passages and tools."""

import asyncio
from collections.abc import Sequence
from datetime import time
from typing import Any, Literal, get_args

from msgspec.structs import replace

from scrubjay.api.lookup import conversation_of
from scrubjay.api.routes.letta.archives import shown_passages
from scrubjay.api.routes.letta.search_types import (
    MemoryHitJson,
    MemoryHitsJson,
    MessageHitJson,
    PassageHitJson,
    SearchStatusJson,
    ToolHitJson,
)
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import Readable
from scrubjay.domain.attachments import searched_text
from scrubjay.domain.conversations import default_conversation_id
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.records import Value
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.search import Filter, Kind, Mode, Query
from scrubjay.letta.fields import Names
from scrubjay.letta.memory import Limit, TagMatch, parse_datetime
from scrubjay.letta.tools import tool_json
from scrubjay.memory import passages
from scrubjay.memory.search.embedding import tool_text
from scrubjay.memory.search.hits import Hit
from scrubjay.store import audiences, scopes
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.message_places import Place, has_spoken_in, places_of
from scrubjay.store.search import partitions
from scrubjay.store.tools import TOOLS
from scrubjay.tools.builtins.search import memory_result

router = Router("/v1")

_HANDOFF_MARGIN = 10
_VECTOR_TIMEOUT = 20.0  # seconds; longer than usual, as this mode has no full text to fall back on


class _Search(Value, frozen=True, kw_only=True):
    query: str | None = None
    limit: Limit = 50
    search_mode: Mode = "hybrid"

    def to_query(self, only: Filter, timezone: str = "UTC") -> Query:
        query = Query(self.query or "", self.limit, self.search_mode, only, timezone=timezone)
        return replace(query, timeout=_VECTOR_TIMEOUT) if self.search_mode == "vector" else query


class _Dated(_Search, frozen=True, kw_only=True):
    start_date: str | None = None
    end_date: str | None = None
    agent_id: str | None = None
    user_id: str | None = None

    def period(self) -> Filter:
        start = parse_datetime(self.start_date, "start_date")
        return Filter(start, parse_datetime(self.end_date, "end_date", time.max))


class MessageSearch(_Dated, frozen=True, kw_only=True):
    query: str
    conversation_id: str | None = None
    roles: tuple[Literal["user", "assistant", "system"], ...] | None = None
    include_handoffs: bool = False  # also the agent's part in conversations that were handed to it


class PassageSearch(_Dated, frozen=True, kw_only=True):
    limit: Limit = 5
    archive_id: str | None = None
    tags: Names | None = None
    tag_match_mode: TagMatch = "any"


class ToolSearch(_Search, frozen=True, kw_only=True):
    tags: Names | None = None
    tool_types: Names | None = None


def _message_json(hit: Hit[Message], snippet: str, place: Place) -> MessageHitJson:
    message = hit.record
    own = place.conversation_id == default_conversation_id(message.agent_id)
    return {
        "message_type": f"{message.role}_message",
        "message_id": message.id,
        "agent_id": message.agent_id,
        "conversation_id": None if own else place.conversation_id,
        "conversation_agent_id": place.agent_id,
        "conversation_is_default": place.is_default,
        "content": spoken_text(message),
        "snippet": snippet,
        "matched_words": hit.matched_words(snippet),
        "created_at": message.created_at,
        "score": hit.score,
    }


async def _snippets(hits: Sequence[Hit[Any]], texts: Sequence[str]) -> list[str]:
    return await asyncio.to_thread(lambda: [hit.snippet(text) for hit, text in zip(hits, texts, strict=True)])


async def _timezone(call: Call, scope: Scope | None, agent: Agent | None) -> str:
    """The user's, or else the agent's."""
    user_id = (scope or call.scope("")).user_id
    return await scopes.timezone_of(call.store, user_id) or (agent.zone if agent else "UTC")


async def scopes_of(call: Call, agent_id: str | None) -> list[Scope]:
    """Those of the request's audience: with one agent, or else with all."""
    found = await scopes.of_audience(call.store, call.audience or OWNER, agent_id)
    return found if agent_id or call.audience else [*found, *map(Scope, await audiences.agent_ids(call.store))]


async def _with_handoffs(call: Call, agent_id: str, own: Sequence[Scope], query: Query) -> Sequence[Hit[Message]]:
    """Scores compare only within one search, so the other scopes are searched whole and then thinned out."""
    others = {scope.id: scope for scope in await scopes_of(call, None) if scope.agent_id != agent_id}
    visited = await has_spoken_in(call.store, agent_id, list(others))
    wider = replace(query, limit=query.limit * (_HANDOFF_MARGIN if visited else 1))
    hits = await call.node.search.history(call.store, [*own, *(others[id] for id in visited)], wider)
    own_ids = {scope.id for scope in own}
    return [hit for hit in hits if hit.record.agent_id == agent_id or hit.record.scope_id in own_ids][: query.limit]


@router.post("/messages/search", reads=True, users=True)
async def search_messages(call: Call, body: MessageSearch) -> list[MessageHitJson]:
    only = replace(body.period(), roles=tuple(set(body.roles or ())))
    agent = await AGENTS.get(call.store, body.agent_id) if body.agent_id else None
    if body.conversation_id:
        conversation = await conversation_of(call, body.conversation_id, body.agent_id)
        only, within = replace(only, conversation_id=conversation.id), [conversation.scope]
        if body.agent_id not in (None, conversation.agent_id, conversation.speaker_id):
            raise CONVERSATIONS.missing(conversation.id)
        agent = agent or await AGENTS.get(call.store, conversation.agent_id)
    else:
        within = await scopes_of(call, body.agent_id)
    timezone = await _timezone(call, within[0] if within else None, agent)
    query = body.to_query(only, timezone)
    if agent and body.include_handoffs and not body.conversation_id:
        hits = await _with_handoffs(call, agent.id, within, query)
    else:
        hits = await call.node.search.history(call.store, within, query)
    places = await places_of(call.store, [hit.record for hit in hits], only.conversation_id)
    hits = [hit for hit in hits if hit.record.id in places]  # the rest were deleted meanwhile
    snippets = await _snippets(hits, [searched_text(hit.record) for hit in hits])
    return [_message_json(hit, snippet, places[hit.record.id]) for hit, snippet in zip(hits, snippets, strict=True)]


@router.post("/passages/search", reads=True, users=True)
async def search_passages(call: Call, body: PassageSearch) -> list[PassageHitJson]:
    """With an agent, what it can read for this audience. With none, the audience's own passages in any archive."""
    agent = await AGENTS.get(call.store, body.agent_id) if body.agent_id else None
    if agent:
        within = await passages.readable(call.store, call.scope(agent.id), agent.id)
    elif body.archive_id and call.audience is None:
        within = Readable((body.archive_id,), ())
    else:
        within = Readable(tuple(await audiences.archive_ids(call.store, call.audience or OWNER)), ())
    named = body.archive_id and (await ARCHIVES.get(call.store, body.archive_id)).id
    ids = [id for id in within.archive_ids if not named or id == named]
    only = replace(body.period(), tags=body.tags or (), all_tags=body.tag_match_mode == "all", public_of=within.public)
    hits = await call.node.search.memories(call.store, ids, body.to_query(only, await _timezone(call, None, agent)))
    shown = await shown_passages(call, [hit.record for hit in hits])
    return [
        {
            "passage": shown[hit.record.id],
            "snippet": snippet,
            "matched_words": hit.matched_words(snippet),
            "score": hit.score,
            "metadata": {},
        }
        for hit, snippet in zip(hits, await _snippets(hits, [hit.record.text for hit in hits]), strict=True)
        if hit.record.id in shown
    ]


@router.get("/agents/{agent_id}/archival-memory/search", users=True)
async def search_own_passages(
    call: Call,
    agent_id: str,
    query: str = "",
    tags: Names = (),
    tag_match_mode: TagMatch = "any",
    top_k: Limit = 5,
    start_datetime: str | None = None,
    end_datetime: str | None = None,
) -> MemoryHitsJson:
    agent, scope = await AGENTS.get(call.store, agent_id), call.scope(agent_id)
    start = parse_datetime(start_datetime, "start_datetime")
    end = parse_datetime(end_datetime, "end_datetime", time.max)
    timezone = await _timezone(call, scope, agent)
    asked = Query(query, top_k, only=Filter(start, end, tags=tags, all_tags=tag_match_mode == "all"), timezone=timezone)
    hits = await passages.find(call.node.search, call.store, scope, agent_id, asked) if query.strip() else []
    snippets = await _snippets(hits, [hit.record.text for hit in hits])
    results: list[MemoryHitJson] = [
        {**memory_result(hit.record, timezone), "snippet": text} for hit, text in zip(hits, snippets, strict=True)
    ]
    return {"results": results, "count": len(hits)}


@router.post("/tools/search", reads=True)
async def search_tools(call: Call, body: ToolSearch) -> list[ToolHitJson]:
    among = [
        tool
        for tool in await TOOLS.all(call.store)
        if (not body.tool_types or tool.tool_type in body.tool_types) and (not body.tags or {*body.tags} & {*tool.tags})
    ]
    hits = await call.node.search.tools(call.store, among, body.to_query(Filter()))
    return [
        {"tool": tool_json(hit.record), "embedded_text": tool_text(hit.record), "combined_score": hit.score}
        for hit in hits
    ]


@router.get("/search/status")
async def search_status(call: Call) -> SearchStatusJson:
    """How far the project's embedding has come. Full text never lags."""
    vectors = call.node.vectors
    # Messages move from the backlog to a partition, so in the other order a batch could be missed by both counts.
    unindexed = sum(waiting for _, waiting in await partitions.backlog(call.store, None))
    indexed = [partition for kind in get_args(Kind) for partition in await partitions.find(call.store, kind, None)]
    models = sorted({partition.model for partition in indexed})
    return {
        "vectors": vectors.storable,
        "waiting": unindexed + sum(partition.size - partition.embedded for partition in indexed),
        "embedders": [{"name": vectors.embedders.name(m), "problem": vectors.embedders.problem(m)} for m in models],
    }
