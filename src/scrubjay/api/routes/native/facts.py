"""The facts that an agent has extracted: listing, correcting and deleting them, and extraction on request."""

from datetime import datetime

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from scrubjay.api.responses import EmptyJson
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Forbidden
from scrubjay.domain.facts import Fact, FactJson, fact_json
from scrubjay.domain.records import Value
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.engine.facts import requests
from scrubjay.engine.facts.requests import ExtractionEstimateJson, ExtractionResultJson
from scrubjay.memory.facts import edits
from scrubjay.store import facts, scopes
from scrubjay.store.agents import AGENTS
from scrubjay.store.facts import FACTS
from scrubjay.store.paging import Page

router = Router("/v1/agents/{agent_id}/facts")

_ALL_OLDEST_FIRST = Page(limit=1000, order="asc")


class Extraction(Value, frozen=True):
    history: bool = False  # also the messages that were imported, or written while facts were off
    wait: bool = True


class Correction(Value, frozen=True):
    text: str | UnsetType = UNSET
    topic: str | UnsetType = UNSET
    core: bool | UnsetType = UNSET
    valid_to: datetime | UnsetType | None = UNSET  # null makes a superseded fact current again
    expected_text: str | UnsetType = UNSET  # the text that the client edited


_WHAT_WAITS = Extraction()


async def _scopes(call: Call, agent_id: str) -> list[Scope]:
    """The audience's, with those of its isolated conversations."""
    await AGENTS.get(call.store, agent_id)
    return await scopes.of_audience(call.store, call.audience or OWNER, agent_id)


async def _scopes_if_named(call: Call, agent_id: str) -> list[Scope] | None:
    found = await _scopes(call, agent_id)
    return None if call.audience is None else found


@router.get(users=True)
async def list_facts(
    call: Call, agent_id: str, page: Page = _ALL_OLDEST_FIRST, include_superseded: bool = False
) -> list[FactJson]:
    ids = [scope.id for scope in await _scopes(call, agent_id)]
    return [fact_json(fact) for fact in await facts.page(call.store, ids, page, superseded=include_superseded)]


@router.post("/extract", users=True)
async def extract_facts(call: Call, agent_id: str, body: Extraction = _WHAT_WAITS) -> ExtractionResultJson:
    """Works through the waiting messages now, and answers when done. With no user named, through everybody's."""
    if body.history and call.caller.has_budget:
        raise Forbidden("A key with a budget can't have a whole history read. Use a key that has none.")
    within = await _scopes_if_named(call, agent_id)
    return await requests.extract(call.node.facts, call.store, agent_id, within, history=body.history, wait=body.wait)


@router.get("/estimate", users=True)
async def estimate_extraction(call: Call, agent_id: str, history: bool = False) -> ExtractionEstimateJson:
    """The model calls, tokens and cost that the same extraction would take."""
    within = await _scopes_if_named(call, agent_id)
    return await requests.estimate(call.node.facts, call.store, agent_id, within, history=history)


async def _fact(call: Call, agent_id: str, fact_id: str) -> Fact:
    fact, scope = await edits.get(call.store, fact_id)
    if scope.agent_id != agent_id or call.audience not in (None, scope.audience):
        raise FACTS.missing(fact_id)
    return fact


@router.get("/{fact_id}", users=True)
async def retrieve_fact(call: Call, agent_id: str, fact_id: str) -> FactJson:
    return fact_json(await _fact(call, agent_id, fact_id))


@router.patch("/{fact_id}", users=True)
async def correct_fact(call: Call, agent_id: str, fact_id: str, body: Correction) -> FactJson:
    """The old wording is erased, and no earlier message can bring it back."""
    await _fact(call, agent_id, fact_id)
    changes = {name: value for name, value in asdict(body).items() if value is not UNSET}
    expected_text = changes.pop("expected_text", None)
    return fact_json(await edits.correct(call.store, fact_id, changes, expected_text))


@router.delete("/{fact_id}", users=True)
async def delete_fact(call: Call, agent_id: str, fact_id: str) -> EmptyJson:
    """No earlier message can bring it back. Its own message stays: `POST /v1/forget` erases that."""
    await _fact(call, agent_id, fact_id)
    await edits.delete(call.store, fact_id)
    return {}
