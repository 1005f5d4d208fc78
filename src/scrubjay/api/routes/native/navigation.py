"""Declaring handoffs, drawing a swarm, and moving a conversation by hand."""

from collections.abc import Sequence
from typing import TypedDict

from scrubjay.agents.navigation import add_edge, remove_edge
from scrubjay.api.lookup import conversation_of, lock_conversation
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Malformed
from scrubjay.domain.navigation import Edge, EdgeKind
from scrubjay.domain.records import Value
from scrubjay.engine.handoffs.navigator import SwarmJson
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx

router = Router("/v1")


class Move(Value, frozen=True):
    to: str | None = None
    kind: EdgeKind = "agent"


class NavigationJson(TypedDict):
    to: str | None
    kind: EdgeKind
    name: str
    description: str | None
    execute_message: str | None
    emit_message: str | None
    tool_output: str | None
    flush_message: str | None
    source: str


class NavigationStateJson(TypedDict):
    active_agent_id: str
    route: Sequence[str]
    stack: Sequence[str]


class MovedJson(NavigationStateJson):
    switched: bool


def _listed(call: Call, agent: Agent) -> list[NavigationJson]:
    links = call.node.navigator.links(agent)
    return [
        {
            "to": link.edge.to,
            "kind": link.edge.kind,
            "description": link.edge.description,
            "execute_message": link.edge.execute_message,
            "emit_message": link.edge.emit_message,
            "tool_output": link.edge.tool_output,
            "flush_message": link.edge.flush_message,
            "name": link.edge.tool_name,
            "source": link.source,
        }
        for link in links
    ]


@router.get("/agents/{agent_id}/navigation")
async def list_navigations(call: Call, agent_id: str) -> list[NavigationJson]:
    return _listed(call, await call.node.directory.find(call.store, agent_id))


@router.post("/agents/{agent_id}/navigation")
async def add_navigation(call: Call, agent_id: str, body: Edge) -> list[NavigationJson]:
    """Gives the agent a handoff tool, in place of any with that `name` or target. Returns all that it has."""

    async def add(tx: Tx) -> Agent:
        agent = await AGENTS.lock(tx, (await call.node.directory.find(tx, agent_id)).id)
        return await add_edge(tx, call.node.navigator, agent, body)

    return _listed(call, await call.store.write(add))


@router.delete("/agents/{agent_id}/navigation/{name}")
async def remove_navigation(call: Call, agent_id: str, name: str) -> list[NavigationJson]:
    async def remove(tx: Tx) -> Agent:
        agent = await AGENTS.lock(tx, (await call.node.directory.find(tx, agent_id)).id)
        return await remove_edge(tx, agent, name)

    changed = await call.store.write(remove)
    await call.store.db.wipe()
    return _listed(call, changed)


@router.get("/swarm")
async def retrieve_swarm(call: Call, agent: str | None = None) -> SwarmJson:
    """The agents that handoffs lead to from `agent`, or else all with a handoff. `to` is null for a way back."""
    node = call.node
    roots = [await node.directory.find(call.store, agent)] if agent else await node.navigator.sources(call.store)
    return await node.navigator.graph(call.store, roots)


async def _state(call: Call, conversation: Conversation) -> NavigationStateJson:
    """Without the agents that were deleted since."""
    existing = await AGENTS.by_ids(call.store, {conversation.speaker_id, *conversation.route, *conversation.stack})
    route, stack = ([id for id in ids if id in existing] for ids in (conversation.route, conversation.stack))
    active = conversation.speaker_id if conversation.speaker_id in existing else conversation.agent_id
    return {"active_agent_id": active, "route": route, "stack": stack}


@router.get("/conversations/{conversation_id}/navigation", users=True)
async def retrieve_navigation_state(
    call: Call, conversation_id: str, agent_id: str | None = None
) -> NavigationStateJson:
    return await _state(call, await conversation_of(call, conversation_id, agent_id))


@router.post("/conversations/{conversation_id}/navigation", users=True)
async def move_conversation(call: Call, conversation_id: str, body: Move, agent_id: str | None = None) -> MovedJson:
    """Puts `to` in charge, or with the kind `triage` the first agent, or with `back` the previous one."""
    if (body.kind == "agent") != bool(body.to):
        raise Malformed('Give `to`, or else the kind "triage" or "back".')
    conversation = await conversation_of(call, conversation_id, agent_id)

    async def move(tx: Tx) -> bool:
        return await call.node.navigator.switch(tx, (await lock_conversation(tx, conversation)).id, body.kind, body.to)

    switched = await call.store.write(move)
    return {"switched": switched, **await _state(call, await conversation_of(call, conversation.id))}
