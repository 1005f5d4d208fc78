"""Gives agents their navigation tools, whether declared in config, over HTTP or in Python."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypedDict

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.domain.agents import Agent
from scrubjay.domain.callbacks import awaited
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Conflict, Invalid, Malformed
from scrubjay.domain.navigation import NAVIGATION, Edge, EdgeKind, Handoff, moved, previous_agent, tool_name_for
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.engine.handoffs.handlers import Handler, HandoffFacts
from scrubjay.engine.handoffs.links import DeclaredLinks, Link, find_target, links_from, stored_edges
from scrubjay.store import messages, teams
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Sql, Tx
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

log = logging.getLogger(__name__)


_NO_ARGUMENTS: Json = {"type": "object", "properties": {}}
_DESCRIPTIONS = {"triage": "Hand the conversation back to the first agent.", "back": "Hand the conversation back."}


def client_id(conversation: Conversation) -> str:
    return conversation.session_key or conversation.scope.user_id or conversation.id


class SwarmAgentJson(TypedDict):
    id: str
    name: str
    declared_as: str | None


SwarmEdgeJson = TypedDict(
    "SwarmEdgeJson",
    {"from": str, "to": str | None, "kind": EdgeKind, "tool": str, "description": str | None, "source": str},
)


class SwarmJson(TypedDict):
    agents: Sequence[SwarmAgentJson]
    edges: Sequence[SwarmEdgeJson]
    broken: Sequence[SwarmEdgeJson]  # their targets were deleted


class Navigator:
    def __init__(self, declared: Callable[[], DeclaredLinks], directory: AgentDirectory) -> None:
        self._declared, self._directory = declared, directory
        self._added: dict[str, dict[str, Link]] = {}  # by agent id and tool name

    async def check_target(self, sql: Sql, edge: Edge) -> Agent | None:
        return await find_target(sql, self._directory, edge.to) if edge.to else None

    async def pinned(self, sql: Sql, edge: Edge) -> Edge:
        """The edge with its target's id, so that it outlasts a rename, and a tool named after that target."""
        if (target := await self.check_target(sql, edge)) is None:
            return edge
        description = edge.description or f"Hand the conversation to {target.name}."
        return replace(edge, to=target.id, name=edge.name or tool_name_for(target.name), description=description)

    async def check_name(self, sql: Sql, agent: Agent, edge: Edge) -> None:
        """A pinned edge may take the place of one with its tool's name only if both lead the same way."""
        for old in (link.edge for link in self.links(agent) if link.edge.tool_name == edge.tool_name):
            with suppress(Malformed):  # its target was deleted since
                target = await self.check_target(sql, old)
                if (old.kind, target and target.id) != (edge.kind, edge.to):
                    problem = f"{agent.name} has a tool {edge.tool_name} that leads elsewhere."
                    raise Invalid(f"{problem} Give another `name`.")

    def add(self, agent: Agent, link: Link) -> None:
        self._added.setdefault(agent.id, {})[link.edge.tool_name] = link

    def links(self, agent: Agent) -> list[Link]:
        declared = self._declared().by_agent
        found = declared.get(self._directory.declared_name(agent) or "", []) if declared else []
        if agent.profile.get("navigation"):
            found = found + links_from(stored_edges(agent), "api")
        return list(({link.edge.tool_name: link for link in found} | self._added.get(agent.id, {})).values())

    def tools(self, agent: Agent) -> list[RunnableTool]:
        return [self._tool(link) for link in self.links(agent)]

    def _tool(self, link: Link) -> RunnableTool:
        edge = link.edge

        async def navigate(call: Invocation) -> ToolOutput:
            if call.conversation is None or call.agent is None:
                raise Invalid("A handoff needs a conversation.")
            try:
                output, handoff = await self.decide(call.store, call.conversation, link.handler, edge.to)
            except Exception as error:
                log.warning("%s failed in %s", edge.tool_name, call.conversation.id, exc_info=True)
                return ToolOutput(f"The handoff failed, and you still have the conversation: {error}", ok=False)
            return ToolOutput(output, handoff=handoff)

        async def available(conversation: Conversation) -> bool:
            try:
                return link.is_available is None or bool(await awaited(link.is_available(client_id(conversation))))
            except Exception:
                log.exception("%s is not offered in %s, as is_available failed", edge.tool_name, conversation.id)
                return False

        description = edge.description or _DESCRIPTIONS.get(edge.kind) or f"Hand the conversation to {edge.to}."
        spec = ToolSpec(edge.tool_name, description, _NO_ARGUMENTS)
        return RunnableTool(spec, navigate, tool_type=NAVIGATION, available=available if link.is_available else None)

    async def _target(self, sql: Sql, conversation: Conversation, kind: str, to: str | None) -> Agent:
        if kind == "agent":
            return await self._directory.find(sql, to or "")
        earlier = await AGENTS.find(sql, previous_agent(conversation)) if kind == "back" else None
        return earlier or await AGENTS.get(sql, conversation.agent_id)

    async def decide(
        self, sql: Sql, conversation: Conversation, handler: Handler, to: str | None
    ) -> tuple[str, Handoff | None]:
        """Checks the state and runs the handler's callbacks. Changes nothing."""
        target = await self._target(sql, conversation, handler.kind, to)
        looping = target.id == conversation.speaker_id if handler.kind == "back" else target.id in conversation.route
        typed = await messages.last_typed(sql, conversation.id)
        facts = HandoffFacts(client_id(conversation), typed.text if typed else "", target.id, target.name, looping)
        return await handler.decide(facts)

    def log_move(self, conversation: Conversation, leaving: str, handoff: Handoff) -> None:
        if self._declared().log:
            # A user's session key can hold their id, and erasing them doesn't reach the log.
            where = (not conversation.scope.user_id and conversation.session_key) or conversation.id
            log.info("Navigation in %s: %s -> %s (%s)", where, leaving, handoff.target_name, handoff.kind)

    async def switch(self, tx: Tx, conversation_id: str, kind: str, to: str | None = None) -> bool:
        """Puts another agent in charge, with no turn. False if there is nobody to go back to."""
        conversation = await CONVERSATIONS.lock(tx, conversation_id)
        if conversation.pending:
            raise Conflict("The conversation is waiting for approval of a tool call. Answer or cancel that first.")
        target = await self._target(tx, conversation, kind, to)
        if kind == "back" and target.id == conversation.speaker_id:
            return False
        leaving = await AGENTS.find(tx, conversation.speaker_id)
        # The route is what guards a turn's own handoffs against loops, and this is none of them.
        switched = replace(moved(conversation, target.id, back=kind == "back"), route=conversation.route)
        await CONVERSATIONS.update(tx, switched)
        handoff = Handoff("execute", "", target.id, target.name)
        tx.after_commit(lambda: self.log_move(conversation, leaving.name if leaving else "", handoff))
        return True

    async def sources(self, sql: Sql) -> list[Agent]:
        """Every agent that has a handoff."""
        ids = {*self._added, *filter(None, map(self._directory.declared_id, self._declared().by_agent))}
        found = await AGENTS.by_ids(sql, ids) | {agent.id: agent for agent in await teams.with_navigation(sql)}
        return sorted(filter(self.links, found.values()), key=lambda agent: (agent.created_at, agent.name))

    async def graph(self, sql: Sql, first: Sequence[Agent]) -> SwarmJson:
        """The agents that handoffs lead to from these, and the handoffs between them."""
        agents, edges = {agent.id: agent for agent in first}, list[SwarmEdgeJson]()
        waiting, broken = list(first), list[SwarmEdgeJson]()
        while waiting:
            agent = waiting.pop(0)
            for link in self.links(agent):
                try:
                    target, listing = await self.check_target(sql, link.edge), edges
                except Invalid:  # deleted since
                    target, listing = None, broken
                if target and target.id not in agents:
                    agents[target.id] = target
                    waiting.append(target)
                edge = link.edge
                listing.append(
                    {
                        "from": agent.id,
                        "to": target.id if target else None,
                        "kind": edge.kind,
                        "tool": edge.tool_name,
                        "description": edge.description,
                        "source": link.source,
                    }
                )
        declared_as = self._directory.declared_name
        listed: list[SwarmAgentJson] = [
            {"id": agent.id, "name": agent.name, "declared_as": declared_as(agent)} for agent in agents.values()
        ]
        return {"agents": listed, "edges": edges, "broken": broken}
