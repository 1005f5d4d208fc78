"""Gathers agents' JSON with a fixed number of queries, however many agents there are."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, get_args

from scrubjay.api.routing import Call
from scrubjay.domain.agents import Agent, LastRun
from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.pacing import Pace
from scrubjay.domain.records import Value
from scrubjay.letta.agents import AgentJson, AgentRelationsJson, memory_json, own_fields_json, secrets_json
from scrubjay.letta.blocks import block_json
from scrubjay.letta.encoded import Encoded, encoded
from scrubjay.letta.groups import group_json
from scrubjay.letta.identities import identities_of_agents
from scrubjay.letta.memory import folder_json
from scrubjay.letta.message_types import ApprovalRequestMessageJson
from scrubjay.letta.messages import approval_request_json
from scrubjay.letta.system_messages import with_instructions
from scrubjay.letta.tools import ToolJson, tool_json
from scrubjay.store import agents as agent_store
from scrubjay.store import blocks, conversations, files, groups, scoped_blocks
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql
from scrubjay.store.tools import TOOLS

Include = Literal[
    "agent.blocks",
    "agent.identities",
    "agent.managed_group",
    "agent.pending_approval",
    "agent.secrets",
    "agent.sources",
    "agent.tags",
    "agent.tools",
]

EVERYTHING = frozenset(name.removeprefix("agent.") for name in get_args(Include))
IDS_PER_QUERY = 200
_OLDER_NAMES = {
    "memory": "blocks",
    "identity_ids": "identities",
    "multi_agent_group": "managed_group",
    "tool_exec_environment_variables": "secrets",
}


class Includes(Value, frozen=True):
    include: tuple[Include, ...] = ()
    include_relationships: tuple[str, ...] = ()

    def names(self, call: Call) -> frozenset[str]:
        """`include` only adds: to `include_relationships`, or else to nothing for the SDK and to all for others."""
        if not (self.include_relationships or call.from_sdk):
            return EVERYTHING
        names = {name.removeprefix("agent.") for name in self.include}
        return frozenset(names | {_OLDER_NAMES.get(name, name) for name in self.include_relationships})


async def approval_requests(sql: Sql, found: Sequence[Conversation]) -> dict[str, ApprovalRequestMessageJson]:
    """The request that each paused conversation waits on, by the conversation's id."""
    waiting = {each.id: each.pending.message_id for each in found if each.pending}
    messages = await MESSAGES.by_ids(sql, waiting.values())
    asked = {id: messages[message_id] for id, message_id in waiting.items() if message_id in messages}
    return {id: request for id, message in asked.items() if (request := approval_request_json(message))}


async def _tools(sql: Sql, agent_ids: Sequence[str]) -> dict[str, list[Encoded[ToolJson]]]:
    """Each tool is read and encoded once, however many agents hold it."""
    held = await agent_store.tool_ids(sql, agent_ids)
    tools = await TOOLS.by_ids(sql, {id for ids in held.values() for id in ids})
    shown = {id: encoded(tool_json(tool)) for id, tool in tools.items()}
    return {
        agent_id: [shown[id] for id in sorted(shown.keys() & ids, key=lambda id: tools[id].name)]
        for agent_id, ids in held.items()
    }


async def _blocks(call: Call, agent_ids: Sequence[str]) -> dict[str, list[Block]]:
    if not call.audience and not call.caller.scope:
        return await blocks.of_agents(call.store, agent_ids)
    return {id: await scoped_blocks.visible(call.store, call.scope(id), id) for id in agent_ids}


async def _relations(call: Call, agent_ids: Sequence[str], include: frozenset[str]) -> dict[str, AgentRelationsJson]:
    """Each agent's fields for its folders, identities and group, as far as they are asked for."""
    fields: dict[str, AgentRelationsJson] = {
        id: {"sources": (), "identities": (), "identity_ids": (), "managed_group": None, "multi_agent_group": None}
        for id in agent_ids
    }
    if "sources" in include:
        for id, held in (await files.folders_of_agents(call.store, agent_ids)).items():
            fields[id]["sources"] = [folder_json(call.models, folder) for folder in held]
    # They name other people.
    if "identities" in include and not (call.audience and call.caller.audience):
        for id, shown in (await identities_of_agents(call.store, agent_ids)).items():
            fields[id]["identities"], fields[id]["identity_ids"] = shown, [each["id"] for each in shown]
    if "managed_group" in include:
        for group in await groups.managed_by(call.store, agent_ids):
            managers = fields[group.manager_id or ""]
            managers["managed_group"] = managers["multi_agent_group"] = group_json(group)
    return fields


async def _batch_json(call: Call, agents: Sequence[Agent], include: frozenset[str]) -> list[AgentJson]:
    sql, model_names = call.store, call.node.model_names
    ids = [agent.id for agent in agents]
    own_ids = [call.scope(id).main_conversation_id for id in ids]
    held_blocks = await _blocks(call, ids) if "blocks" in include else {}
    held_tools = await _tools(sql, ids) if "tools" in include else {}
    last_runs = await agent_store.last_runs(sql, ids)
    message_ids = await conversations.context_ids(sql, own_ids)
    requests = await approval_requests(sql, await conversations.awaiting_approval(sql, own_ids))
    relations = await _relations(call, ids, include)
    default_model = None if all(agent.model for agent in agents) else await model_names.default_model()
    await call.models.prepare(agent.model or default_model or "" for agent in agents if not agent.context_window)
    describe, describe_embedder = cache(call.models.describe), cache(call.models.describe_embedder)
    declared = {id: name for name, id in call.node.snapshot.ids.items()}
    states = []
    for agent, own_id in zip(agents, own_ids, strict=True):
        model = describe(agent.model or default_model or "")
        embedding = describe_embedder(agent.embedding)
        last_run = last_runs.get(agent.id, LastRun())
        own = own_fields_json(with_instructions(call.node.directory, agent), model, embedding, last_run)
        shown_blocks = encoded([block_json(block) for block in held_blocks.get(agent.id, ())])
        secrets = secrets_json(agent, call.caller.admin) if "secrets" in include else []
        state: AgentJson = {
            **own,
            **relations[agent.id],
            "blocks": shown_blocks,
            "memory": memory_json(agent, shown_blocks),
            "tools": held_tools.get(agent.id, ()),
            "tags": agent.tags if "tags" in include else (),
            "secrets": secrets,
            "tool_exec_environment_variables": secrets,
            "message_ids": message_ids[own_id],
            "pending_approval": requests.get(own_id),
            "declared_as": declared.get(agent.id),
        }
        states.append(state)
    return states


async def agents_json(call: Call, agents: Sequence[Agent], include: frozenset[str] = EVERYTHING) -> list[AgentJson]:
    """For a reply only: some values are already encoded."""
    states: list[AgentJson] = []
    pace = Pace()
    for start in range(0, len(agents), IDS_PER_QUERY):
        await pace()
        states += await _batch_json(call, agents[start : start + IDS_PER_QUERY], include)
    return states


async def agent_json(call: Call, agent: Agent, include: frozenset[str] = EVERYTHING) -> AgentJson:
    return (await _batch_json(call, [agent], include))[0]
