"""What deleting an agent would do, and deleting one that the config names."""

from collections.abc import Sequence
from typing import TypedDict

from scrubjay.agents.deletion import delete_agent
from scrubjay.agents.deletion_plan import DeletionPlanJson, deletion_plan
from scrubjay.api.config_uses import ConfigUses, config_uses
from scrubjay.api.responses import NoticeJson
from scrubjay.api.routing import Call, Router
from scrubjay.context.workspaces import Workspaces
from scrubjay.domain.errors import Conflict
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store.agents import AGENTS

router = Router("/v1")


class ConfigUsesJson(TypedDict):
    names_it: bool
    channels: Sequence[str]
    bindings: Sequence[str]
    handoffs: Sequence[str]


class DeletionPreviewJson(DeletionPlanJson):
    handoffs: Sequence[str]
    declared_as: str | None
    config: ConfigUsesJson


@router.get("/agents/{agent_id}/deletion")
async def preview_deletion(call: Call, agent_id: str) -> DeletionPreviewJson:
    """What a delete with `purge` would take and leave, and under `config` where scrubjay.toml names the agent."""
    node, agent = call.node, await AGENTS.get(call.store, agent_id)
    uses = await config_uses(node.config, call.store, agent) if call.store.project == DEFAULT_PROJECT else ConfigUses()
    handoffs = [
        other.name
        for other in await node.navigator.sources(call.store)
        if other.id != agent.id
        and any(
            link.source != "config" and link.edge.to in (agent.id, agent.name) for link in node.navigator.links(other)
        )
    ]
    return {
        **await deletion_plan(node.workspaces, call.store, agent),
        "handoffs": handoffs,
        "declared_as": node.directory.declared_name(agent),
        "config": {
            "names_it": bool(uses.changes or uses.channels),
            "channels": uses.channels,
            "bindings": uses.bindings if call.caller.admin else [],  # they hold people's ids
            "handoffs": uses.handoffs,
        },
    }


@router.delete("/config/agents/{agent_id}", admin=True)
async def delete_configured_agent(call: Call, agent_id: str) -> NoticeJson:
    """Takes the agent's table, jobs and bindings and the handoffs to it out of the config, then purges it."""
    from scrubjay.api.config_edits import change_config, revision_of

    node, config = call.node, call.node.config
    agent = await AGENTS.get(node.store, agent_id)
    uses = await config_uses(config, node.store, agent)
    if uses.channels:
        raise Conflict(f"{agent.name} answers on {', '.join(uses.channels)}. Give that to another agent first.")
    await change_config(node, uses.changes, {}, revision_of(config.file))
    # Only the earlier config tells which folder was its workspace.
    await delete_agent(node.engine, Workspaces(lambda: config.snapshot), node.store, agent_id, purge=True)
    return {"message": f"Agent {agent_id} was deleted."}
