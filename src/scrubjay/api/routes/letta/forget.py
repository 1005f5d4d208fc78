"""Forgetting: one record by its id, or the confirmed matches of a search."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Annotated, TypedDict

from msgspec import Meta

from scrubjay.api.routes.letta.search import scopes_of
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotFound
from scrubjay.domain.records import Value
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


class ForgetMatchJson(TypedDict):
    """`kind` is a message's role, `passage`, `fact` or `block`."""

    id: str
    kind: str
    created_at: datetime
    text: str


class RemainingJson(TypedDict):
    id: str
    quotes_it: bool


class RemainingBlockJson(RemainingJson):
    label: str
    versions: list[int]


class RemainingSummaryJson(RemainingJson):
    conversation_id: str


class RemainingPassageJson(RemainingJson):
    archive_id: str | None


class RemainingScheduleJson(RemainingJson):
    agent_id: str


class ForgottenJson(TypedDict):
    """What was erased or redacted, and the records that remain and may still tell of it."""

    id: str
    redacted_message_ids: Sequence[str]
    redacted_schedule_ids: Sequence[str]
    redacted_block_ids: Sequence[str]
    erased_summary_ids: Sequence[str]
    erased_passage_ids: Sequence[str]
    erased_fact_ids: Sequence[str]
    erased_sentences: Sequence[str]
    log_emptied: bool
    quoting_message_ids: list[str]
    blocks: list[RemainingBlockJson]
    summaries: list[RemainingSummaryJson]
    passages: list[RemainingPassageJson]
    schedules: list[RemainingScheduleJson]


@router.post("/forget", users=True)
async def forget_one(call: Call, body: Forget) -> ForgottenJson:
    """Erases a message, a passage or a fact, and names what is left that may still tell of it."""
    if call.audience and await audiences.of_id(call.store, body.id) != call.audience:
        raise NotFound(f"{body.id} not found for {call.audience}.")
    return _forgotten_json(await forget(call.store, body.id))


@router.post("/forget/search", reads=True, users=True)
async def search_to_forget(call: Call, body: ForgetSearch) -> list[ForgetMatchJson]:
    """An agent's messages, summaries, passages, facts and block sentences that have every word of the query."""
    within = await scopes_of(call, body.agent_id)
    found = await find_in_scopes(call.node.search, call.store, within, body.query, body.limit)
    return [{"id": each.id, "kind": each.kind, "created_at": each.created_at, "text": each.text} for each in found]


@router.post("/forget/matches")
async def forget_confirmed(call: Call, body: ForgetMatches) -> list[ForgottenJson]:
    """Erases the matches of a search that the caller has confirmed."""
    return [_forgotten_json(done) for done in await forget_matches(call.store, body.ids, body.query)]


def _forgotten_json(done: Forgotten) -> ForgottenJson:
    quotes = done.copies.quoted_in
    by_block = groupby(sorted(done.versions, key=lambda v: (v.block_id, v.version)), lambda v: v.block_id)
    blocks: list[RemainingBlockJson] = [
        {
            "id": block_id,
            "label": versions[-1].label,
            "versions": [each.version for each in versions],
            "quotes_it": any(quotes(each.value) for each in versions),
        }
        for block_id, versions in ((block_id, list(group)) for block_id, group in by_block)
    ]
    return {
        "id": done.id,
        "redacted_message_ids": done.redacted_message_ids,
        "redacted_schedule_ids": done.redacted_schedule_ids,
        "redacted_block_ids": done.redacted_block_ids,
        "erased_summary_ids": done.erased_summary_ids,
        "erased_passage_ids": done.erased_passage_ids,
        "erased_fact_ids": done.erased_fact_ids,
        "erased_sentences": done.erased_sentences,
        "log_emptied": done.log_emptied,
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
