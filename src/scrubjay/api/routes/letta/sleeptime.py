"""The link between an agent and its sleep-time helper."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.agents import sleeptime
from scrubjay.api.routes.letta.agent_parts import PARTS, AgentChange, AgentPart
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import NotFound
from scrubjay.domain.groups import Group
from scrubjay.domain.records import Json, Value, now
from scrubjay.store import groups
from scrubjay.store.groups import GROUPS
from scrubjay.store.sql import Tx

router = Router("/v1/agents/{agent_id}/sleeptime")


class SleeptimeUpdate(Value, frozen=True):
    sleeptime_agent_frequency: Annotated[int, Meta(ge=1, le=sleeptime.MOST_UNREAD)]


def group_json(group: Group) -> Json:
    return {
        "id": group.id,
        "manager_type": group.kind,
        "manager_agent_id": group.manager_id,
        "agent_ids": group.agent_ids,
        "description": group.description,
        "shared_block_ids": (),
        "sleeptime_agent_frequency": group.frequency,
        "turns_counter": group.turns,
        "last_processed_message_id": group.last_processed_message_id,
    }


@router.patch()
async def update_sleeptime(call: Call, agent_id: str, body: SleeptimeUpdate) -> Json:
    """Sets how many turns go by between two passes."""

    async def work(tx: Tx) -> Group:
        if (found := await groups.sleeptime_of(tx, agent_id)) is None:
            raise NotFound(f"{agent_id} has no sleep-time agent. Set enable_sleeptime first.")
        group = replace(await GROUPS.lock(tx, found.id), frequency=body.sleeptime_agent_frequency, updated_at=now())
        await GROUPS.update(tx, group)
        return group

    return group_json(await call.store.write(work))


class _Sleeptime(AgentPart):
    async def save(self, call: Call, tx: Tx, change: AgentChange) -> None:
        if change.new.enable_sleeptime:
            await sleeptime.keep_helper(tx, change.new, change.old, call.caller.name)

    async def show(self, call: Call, agents: Sequence[Agent], include: frozenset[str]) -> Mapping[str, Json]:
        found = (
            await groups.managed_by(call.store, [agent.id for agent in agents]) if "managed_group" in include else []
        )
        names = ("managed_group", "multi_agent_group")
        return {group.manager_id or "": dict.fromkeys(names, group_json(group)) for group in found}


PARTS.append(_Sleeptime())
