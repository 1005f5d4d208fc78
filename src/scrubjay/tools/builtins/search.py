"""The tools with which an agent searches its past messages, and keeps and finds archival memories."""

import asyncio
from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo
from functools import partial
from typing import Annotated, Literal, TypedDict
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import SAVED_OVER_MCP, Passage
from scrubjay.domain.attachments import searched_text
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, micros, new_id, now
from scrubjay.domain.search import Filter, Query
from scrubjay.domain.text import to_json
from scrubjay.memory import passages
from scrubjay.memory.forgetting.removed_text import without_removed_text
from scrubjay.memory.search.engine import Search
from scrubjay.memory.search.english import WEEKDAYS
from scrubjay.memory.search.hits import snippets
from scrubjay.memory.stamps import in_zone
from scrubjay.store.sql import Tx
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

MAX_RESULTS = 50
RESULTS_CHARS = 8000  # of the snippets of one search
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))

Start = Annotated[str | None, about("Earliest date or time, ISO 8601.")]
End = Annotated[str | None, about("Latest date or time, ISO 8601.")]


def agent_of(call: Invocation) -> Agent:
    if call.agent is None:
        raise Invalid("This tool needs an agent to run for.")
    return call.agent


def _moment(text: str | None, zone: tzinfo, time_of_day: time) -> datetime | None:
    """A date alone means that time of its day. With no offset it is in `zone`."""
    if not text or not (text := text.strip()):
        return None
    try:
        is_day = len(text) <= len("2026-01-31")
        moment = datetime.combine(date.fromisoformat(text), time_of_day) if is_day else datetime.fromisoformat(text)
    except ValueError:
        raise Invalid(f"{text!r} is not an ISO 8601 date. Write it like 2026-01-31 or 2026-01-31T14:30.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _dates(moment: datetime, timezone: str) -> Json:
    """A small model can't work out a weekday."""
    local = in_zone(moment, timezone)
    weekday = WEEKDAYS[local.weekday()].title()
    return {"timestamp": local.isoformat("T", "seconds"), "weekday": weekday, "time_ago": _ago(moment)}


def _ago(moment: datetime) -> str:
    seconds = max(micros(now()) - micros(moment), 0) // 1_000_000
    return next((f"{seconds // size}{unit} ago" for unit, size in _UNITS if seconds >= size), f"{seconds}s ago")


class MessageQuery(Struct):
    query: Annotated[str, about("Key words or a question. Leave it out to get the newest.")] = ""
    roles: Annotated[list[Literal["user", "assistant", "tool"]], about("Only messages from these.")] = []
    limit: int = 5
    start_date: Start = None
    end_date: End = None


async def _conversation_search(search: Search, call: Invocation, args: MessageQuery) -> ToolOutput:
    agent, limit = agent_of(call), min(max(args.limit, 1), MAX_RESULTS)
    zone = ZoneInfo(call.timezone)
    only = Filter(_moment(args.start_date, zone, time.min), _moment(args.end_date, zone, time.max), tuple(args.roles))
    # The message that prompted this search would match it best, and tell the model nothing new.
    only = replace(only, not_in_run=call.run.id if call.run else None)
    # The newest messages are in the window anyway, so don't wait for their embeddings.
    query = Query(args.query, limit, only=only, fresh=False, timezone=call.timezone)
    hits = await search.history(call.store, [call.scope], query)
    shown = await without_removed_text(call.store, agent.id, [hit.record for hit in hits])
    texts = await asyncio.to_thread(snippets, hits, [searched_text(message) for message in shown], RESULTS_CHARS)
    results = [
        _dates(message.created_at, call.timezone) | {"role": message.role, "content": text}
        for message, text in zip(shown, texts, strict=True)
    ]
    saved = await _saved_over_mcp(search, call, query) if args.query.strip() else []
    summary = f"Showing {len(results) + len(saved)} results, best first." if results or saved else "No results found."
    return ToolOutput(to_json({"message": summary, "results": results} | ({"saved_memories": saved} if saved else {})))


async def _saved_over_mcp(search: Search, call: Invocation, query: Query) -> list[Json]:
    """What the user has told the agent through another program. Most agents have no tool for their archive."""
    only = Filter(query.only.start, query.only.end, tags=(SAVED_OVER_MCP,))
    hits = await passages.find(search, call.store, call.scope, agent_of(call).id, replace(query, only=only))
    hits = [hit for hit in hits if hit.record.private]
    return [_dates(hit.record.created_at, call.timezone) | {"content": hit.snippet(hit.record.text)} for hit in hits]


class NewMemory(Struct):
    content: Annotated[str, about("The memory, written to make sense by itself later.")]
    tags: Annotated[list[str], about("Labels to filter by.")] = []


async def _archival_insert(call: Invocation, args: NewMemory) -> ToolOutput:
    agent_of(call)
    passage = Passage(id=new_id("passage"), text=args.content, tags=tuple(args.tags))

    async def save(tx: Tx) -> None:
        await passages.add(tx, call.scope, [passage], by_operator=False)

    return ToolOutput(f"Saved as {passage.id}.", effect=save)


class ArchiveQuery(Struct):
    query: Annotated[str, about("Key words or a question.")]
    tags: Annotated[list[str], about("Only memories with these labels.")] = []
    tag_match_mode: Literal["any", "all"] = "any"
    top_k: int = 5
    start_datetime: Start = None
    end_datetime: End = None


class RecalledPassageJson(TypedDict):
    id: str
    timestamp: str
    content: str
    tags: Sequence[str]


def memory_result(passage: Passage, timezone: str) -> RecalledPassageJson:
    timestamp = in_zone(passage.created_at, timezone).isoformat("T", "seconds")
    return {"id": passage.id, "timestamp": timestamp, "content": passage.text, "tags": passage.tags}


async def _archival_search(search: Search, call: Invocation, args: ArchiveQuery) -> ToolOutput:
    agent, zone = agent_of(call), ZoneInfo(call.timezone)
    start, end = _moment(args.start_datetime, zone, time.min), _moment(args.end_datetime, zone, time.max)
    only = Filter(start, end, tags=tuple(args.tags), all_tags=args.tag_match_mode == "all")
    if not args.query.strip():
        return ToolOutput("[]")
    query = Query(args.query, min(max(args.top_k, 1), MAX_RESULTS), only=only, timezone=call.timezone)
    hits = await passages.find(search, call.store, call.scope, agent.id, query)
    texts = await asyncio.to_thread(snippets, hits, [hit.record.text for hit in hits], RESULTS_CHARS)
    results = [
        memory_result(hit.record, call.timezone) | _dates(hit.record.created_at, call.timezone) | {"content": text}
        for hit, text in zip(hits, texts, strict=True)
    ]
    return ToolOutput(to_json(results))


def search_tools(search: Search) -> list[RunnableTool]:
    reader = partial(builtin, idempotent=True, parallel=True)
    about_messages = "Search all your past messages, including those that you can no longer see."
    about_insert = "Keep a fact in your archive, to search for later."
    about_archive = "Search the facts in your archive."
    return [
        reader("conversation_search", about_messages, MessageQuery, partial(_conversation_search, search)),
        builtin("archival_memory_insert", about_insert, NewMemory, _archival_insert),
        reader("archival_memory_search", about_archive, ArchiveQuery, partial(_archival_search, search)),
    ]
