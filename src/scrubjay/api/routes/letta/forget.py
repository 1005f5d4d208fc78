"""Forgetting: one record by its id, or the confirmed matches of a search."""

from itertools import groupby
from typing import Annotated

from msgspec import Meta

from scrubjay.api.routes.letta.search import scopes_of
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotFound
from scrubjay.domain.records import Json, Value, fields_of
from scrubjay.letta.fields import Name
from scrubjay.letta.memory import Limit
from scrubjay.memory.forgetting.erase import forget, forget_matches
from scrubjay.memory.forgetting.erasure import Forgotten
from scrubjay.memory.forgetting.search import find_in_scopes
from scrubjay.store import audiences

router = Router("/v1")


class Forget(Value, frozen=True):
    id: Name
    user_id: str | None = None


class ForgetSearch(Value, frozen=True):
    agent_id: Name
    query: Annotated[str, Meta(max_length=1000)]
    limit: Limit = 200
    user_id: str | None = None


class ForgetMatches(Value, frozen=True):
    ids: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)]
    query: Annotated[str, Meta(max_length=1000)] = ""  # says which sentences of a block go


@router.post("/forget", users=True)
async def forget_one(call: Call, body: Forget) -> Json:
    """Erases a message, a passage or a fact, and names what is left that may still tell of it."""
    if call.audience and await audiences.of_id(call.store, body.id) != call.audience:
        raise NotFound(f"{body.id} not found for {call.audience}.")
    return _forgotten_json(await forget(call.store, body.id))


@router.post("/forget/search", reads=True, users=True)
async def search_to_forget(call: Call, body: ForgetSearch) -> list[Json]:
    """An agent's messages, summaries, passages, facts and block sentences that have every word of the query."""
    within = await scopes_of(call, body.agent_id)
    found = await find_in_scopes(call.node.search, call.store, within, body.query, body.limit)
    return [match._asdict() for match in found]


@router.post("/forget/matches")
async def forget_confirmed(call: Call, body: ForgetMatches) -> list[Json]:
    """Erases the matches of a search that the caller has confirmed."""
    return [_forgotten_json(done) for done in await forget_matches(call.store, body.ids, body.query)]


def _forgotten_json(done: Forgotten) -> Json:
    quotes = done.copies.quoted_in
    by_block = groupby(sorted(done.versions, key=lambda v: (v.block_id, v.version)), lambda v: v.block_id)
    blocks = [
        {
            "id": block_id,
            "label": versions[-1].label,
            "versions": [each.version for each in versions],
            "quotes_it": any(quotes(each.value) for each in versions),
        }
        for block_id, versions in ((block_id, list(group)) for block_id, group in by_block)
    ]
    return {
        **fields_of(done, "id", "redacted_message_ids", "redacted_schedule_ids", "redacted_block_ids"),
        **fields_of(done, "erased_summary_ids", "erased_passage_ids", "erased_fact_ids"),
        **fields_of(done, "erased_sentences", "log_emptied"),
        "quoting_message_ids": [message.id for message in done.quoting],
        "blocks": blocks,
        "summaries": [
            {"id": each.id, "conversation_id": each.conversation_id, "quotes_it": quotes(each.text)}
            for each in done.summaries
        ],
        "passages": [
            {"id": each.id, "archive_id": each.archive_id, "quotes_it": quotes(each.text)} for each in done.passages
        ],
        "schedules": [
            {"id": each.id, "agent_id": each.agent_id, "quotes_it": quotes(each.job.message)} for each in done.schedules
        ],
    }
