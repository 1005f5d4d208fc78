"""Declaring handoffs, drawing a swarm, and moving a conversation by hand."""

import msgspec
from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.api.lookup import conversation_of
from scrubjay.api.routes.letta.agent_parts import PARTS, AgentChange, AgentPart
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Malformed, NotFound
from scrubjay.domain.navigation import Edge, EdgeKind
from scrubjay.domain.records import Json, Value
from scrubjay.engine.handoffs.navigator import links_from, stored_edges
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx

router = Router("/v1")


class Move(Value, frozen=True):
    to: str | None = None
    kind: EdgeKind = "agent"


class _Navigation(AgentPart):
    """Checks the handoffs that come in an agent's `profile`."""

    async def save(self, call: Call, tx: Tx, change: AgentChange) -> None:
        if change.old is None or change.old.profile.get("navigation") != change.new.profile.get("navigation"):
            for link in links_from(stored_edges(change.new), "api"):
                await call.node.navigator.check_target(tx, link.edge)


PARTS.append(_Navigation())


def _listed(call: Call, agent: Agent) -> list[Json]:
    links = call.node.navigator.links(agent)
    return [msgspec.structs.asdict(link.edge) | {"name": link.edge.tool_name, "source": link.source} for link in links]


async def _store_edges(tx: Tx, agent: Agent, edges: list[Edge]) -> Agent:
    links_from(edges, "api")
    return await update_agent(tx, replace(agent, profile=agent.profile | {"navigation": msgspec.to_builtins(edges)}))


async def _leads_elsewhere(tx: Tx, old: Edge, new: Edge) -> bool:
    """Different agents' names can give one tool name, as any two of one length in another script do."""
    return bool(old.to and old.to != new.to and await AGENTS.find(tx, old.to))


@router.get("/agents/{agent_id}/navigation")
async def list_navigations(call: Call, agent_id: str) -> list[Json]:
    return _listed(call, await call.node.directory.find(call.store, agent_id))


@router.post("/agents/{agent_id}/navigation")
async def add_navigation(call: Call, agent_id: str, body: Edge) -> list[Json]:
    """Gives the agent a handoff tool, in place of any with that `name` or target. Returns all that it has."""

    async def add(tx: Tx) -> Agent:
        agent = await AGENTS.lock(tx, (await call.node.directory.find(tx, agent_id)).id)
        edge = await call.node.navigator.pinned(tx, body)
        kept = [
            other
            for other in stored_edges(agent)
            if other.tool_name != edge.tool_name or (not body.name and await _leads_elsewhere(tx, other, edge))
        ]
        return await _store_edges(tx, agent, [*kept, edge])

    return _listed(call, await call.store.write(add))


@router.delete("/agents/{agent_id}/navigation/{name}")
async def remove_navigation(call: Call, agent_id: str, name: str) -> list[Json]:
    async def remove(tx: Tx) -> Agent:
        agent = await AGENTS.lock(tx, (await call.node.directory.find(tx, agent_id)).id)
        edges = stored_edges(agent)
        if name not in [edge.tool_name for edge in edges]:
            raise NotFound(f"The agent has no navigation {name!r} that was added through the API.")
        return await _store_edges(tx, agent, [edge for edge in edges if edge.tool_name != name])

    changed = await call.store.write(remove)
    await call.store.db.wipe()
    return _listed(call, changed)


@router.get("/swarm")
async def swarm(call: Call, agent: str | None = None) -> Json:
    """The agents that handoffs lead to from `agent`, or else all with a handoff. `to` is null for a way back."""
    node = call.node
    if agent:
        return await node.navigator.graph(call.store, [await node.directory.find(call.store, agent)])
    return await node.navigator.graph(call.store, await node.navigator.sources(call.store))


async def _state(call: Call, now: Conversation) -> Json:
    """Without the agents that were deleted since."""
    there = await AGENTS.by_ids(call.store, {now.speaker_id, *now.route, *now.stack})
    route, stack = ([id for id in ids if id in there] for ids in (now.route, now.stack))
    active = now.speaker_id if now.speaker_id in there else now.agent_id
    return {"active_agent_id": active, "route": route, "stack": stack}


@router.get("/conversations/{conversation_id}/navigation")
async def navigation_state(call: Call, conversation_id: str, agent_id: str | None = None) -> Json:
    return await _state(call, await conversation_of(call.store, conversation_id, agent_id))


@router.post("/conversations/{conversation_id}/navigation")
async def move_conversation(call: Call, conversation_id: str, body: Move, agent_id: str | None = None) -> Json:
    """Puts `to` in charge, or with the kind `triage` the first agent, or with `back` the previous one."""
    if (body.kind == "agent") != bool(body.to):
        raise Malformed('Give `to`, or else the kind "triage" or "back".')
    conversation = await conversation_of(call.store, conversation_id, agent_id)
    switched = await call.store.write(lambda tx: call.node.navigator.switch(tx, conversation.id, body.kind, body.to))
    return {"switched": switched, **await _state(call, await conversation_of(call.store, conversation.id))}
