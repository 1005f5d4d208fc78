"""The agents, listed as models."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypedDict

from scrubjay.api.routes.openai.errors import error_shape
from scrubjay.api.routes.openai.lookup import agent_of
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.store import agents
from scrubjay.store.agents import AGENTS, AgentFilter
from scrubjay.store.paging import Page

MAX_MODELS = 1000

router = Router("/openai/v1/models", error_shape=error_shape)


class ModelJson(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    name: str


class ModelListJson(TypedDict):
    object: Literal["list"]
    data: Sequence[ModelJson]


def _model_json(agent: Agent, id: str) -> ModelJson:
    created = int(agent.created_at.timestamp())
    return {"id": id, "object": "model", "created": created, "owned_by": "scrubjay", "name": agent.name}


@router.get(users=True)
async def list_openai_models(call: Call) -> ModelListJson:
    """The agents that the caller can talk to. Each goes by its name, or by its id if several have that name."""
    if token := call.caller.token:
        ids = [grant.agent_id for grant in token.grants if "write_messages" in grant.access]
        found = list((await AGENTS.by_ids(call.store, ids)).values())
    else:
        listed = await agents.where(call.store, AgentFilter())
        found = await agents.page(call.store, Page(limit=MAX_MODELS, order="asc"), listed)
    names = Counter(agent.name.lower() for agent in found)
    data = [_model_json(agent, agent.name if names[agent.name.lower()] == 1 else agent.id) for agent in found]
    return {"object": "list", "data": data}


@router.get("/{model:path}", users=True)
async def retrieve_openai_model(call: Call, model: str) -> ModelJson:
    return _model_json(await agent_of(call, model), model)
