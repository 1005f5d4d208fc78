"""Changes the handoffs that are stored in an agent's profile. The caller reads the agent with `AGENTS.lock`."""

import msgspec
from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import NotFound
from scrubjay.domain.navigation import Edge
from scrubjay.engine.handoffs.links import links_from, stored_edges
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx


async def check_edges(tx: Tx, navigator: Navigator, agent: Agent) -> None:
    for link in links_from(stored_edges(agent), "api"):
        await navigator.check_target(tx, link.edge)


async def add_edge(tx: Tx, navigator: Navigator, agent: Agent, given: Edge) -> Agent:
    """It replaces any edge with the same `name` or target."""
    edge = await navigator.pinned(tx, given)
    kept = [
        other
        for other in stored_edges(agent)
        if other.tool_name != edge.tool_name or (not given.name and await _leads_elsewhere(tx, other, edge))
    ]
    return await _store_edges(tx, agent, [*kept, edge])


async def remove_edge(tx: Tx, agent: Agent, name: str) -> Agent:
    edges = stored_edges(agent)
    if name not in [edge.tool_name for edge in edges]:
        raise NotFound(f"The agent has no navigation {name!r} that was added through the API.")
    return await _store_edges(tx, agent, [edge for edge in edges if edge.tool_name != name])


async def _store_edges(tx: Tx, agent: Agent, edges: list[Edge]) -> Agent:
    links_from(edges, "api")
    return await update_agent(tx, replace(agent, profile=agent.profile | {"navigation": msgspec.to_builtins(edges)}))


async def _leads_elsewhere(tx: Tx, old: Edge, new: Edge) -> bool:
    """Different agents' names can give one tool name, as any two of one length in another script do."""
    return bool(old.to and old.to != new.to and await AGENTS.find(tx, old.to))
