"""Finds agents that are offered a tool which can't work yet."""

from contextlib import suppress

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.runs import ContextRequest
from scrubjay.store.agents import AGENTS, AgentFilter, page, where
from scrubjay.store.paging import Page
from scrubjay.store.sql import Store
from scrubjay.store.tools import held_or_named

_NEWEST = 200
_ENOUGH = 5


async def agents_without_search_key(store: Store, snapshot: ConfigSnapshot, contexts: ContextBuilder) -> list[str]:
    """Names a few of the declared and the newest agents that have `web_search` and no key of their own."""
    agents = await AGENTS.by_ids(store, list(snapshot.ids.values()))
    agents |= {agent.id: agent for agent in await page(store, Page(limit=_NEWEST), await where(store, AgentFilter()))}
    names: list[str] = []
    for agent in agents.values():
        with suppress(ScrubjayError):  # such an agent can't take a turn at all
            granted = snapshot.of(agent).keys.profile.tools.granted() | snapshot.granted_to_all
            tools = await held_or_named(store, agent.id, granted)
            if len(names) < _ENOUGH and any(tool.name == "web_search" and tool.is_builtin for tool, _ in tools):
                ctx = await contexts.build(store, ContextRequest(agent.id), need_model=False)
                if "EXA_API_KEY" not in ctx.env and any(tool.name == "web_search" for tool in ctx.tools):
                    names.append(agent.name)
    return names
