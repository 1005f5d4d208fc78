"""Groups. A sleep-time group has a manager, and helpers that tidy its memory. A round-robin one only shares blocks."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.agents import groups, round_robin, sleeptime
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Invalid
from scrubjay.domain.groups import Group
from scrubjay.domain.records import Value, new_id
from scrubjay.letta.fields import Count, Names
from scrubjay.letta.groups import GroupJson, group_json
from scrubjay.store import groups as group_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.groups import GROUPS
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx

router = Router("/v1")

ManagerType = Literal["round_robin", "supervisor", "dynamic", "sleeptime", "voice_sleeptime", "swarm"]
Frequency = Annotated[int, Meta(ge=1, le=sleeptime.MAX_UNREAD_RUNS)]


class ManagerConfig(Value, frozen=True):
    manager_type: ManagerType | None = None
    manager_agent_id: str | None = None
    sleeptime_agent_frequency: Frequency | None = None
    max_turns: Count | None = None


class GroupUpdate(Value, kw_only=True, frozen=True):
    agent_ids: Names | None = None
    description: str | None = None
    manager_config: ManagerConfig | None = None
    shared_block_ids: Names | None = None


class GroupCreate(GroupUpdate, kw_only=True, frozen=True):
    agent_ids: Names
    manager_config: ManagerConfig = ManagerConfig()


class SleeptimeUpdate(Value, frozen=True):
    sleeptime_agent_frequency: Frequency


def _changed(group: Group, body: GroupUpdate) -> Group:
    config = body.manager_config or ManagerConfig()
    if group.kind not in ("sleeptime", "round_robin"):
        raise Invalid(
            f"A {group.kind} group can't run here: only `sleeptime` groups do. For agents that work together,"
            " use navigation or the tools send_message_to_agent_and_wait_for_reply and its like."
        )
    if config.manager_type not in (None, group.kind):
        raise Invalid("A group's manager_type can't be changed.")
    if group.kind == "round_robin":
        if config.manager_agent_id or config.sleeptime_agent_frequency:
            raise Invalid("A round_robin group takes no manager_agent_id and no sleeptime_agent_frequency.")
        group = replace(group, max_turns=group.max_turns if config.max_turns is None else config.max_turns)
    elif not group.manager_id or config.manager_agent_id not in (None, group.manager_id):
        raise Invalid("A sleeptime group needs a manager_agent_id, which can't be changed later.")
    return replace(
        group,
        agent_ids=group.agent_ids if body.agent_ids is None else tuple(dict.fromkeys(body.agent_ids)),
        description=group.description if body.description is None else body.description,
        frequency=config.sleeptime_agent_frequency or group.frequency,
    )


@router.post("/groups/")
async def create_group(call: Call, body: GroupCreate) -> GroupJson:
    """A sleep-time group turns on `enable_sleeptime` for its manager."""
    kind, manager_id = body.manager_config.manager_type or "round_robin", body.manager_config.manager_agent_id
    group = _changed(Group(id=new_id("group"), kind=kind, manager_id=manager_id), body)
    if kind == "round_robin":
        return group_json(
            await call.store.write(lambda tx: round_robin.save_group(tx, group, None, body.shared_block_ids))
        )
    return group_json(await call.store.write(lambda tx: groups.create_group(tx, group, body.shared_block_ids or ())))


@router.get("/groups/")
async def list_groups(call: Call, page: Page, manager_type: ManagerType | None = None) -> list[GroupJson]:
    return [group_json(group) for group in await group_store.page(call.store, page, manager_type)]


@router.get("/groups/count")
async def count_groups(call: Call) -> int:
    return await GROUPS.count(call.store)


@router.get("/groups/{group_id}")
async def retrieve_group(call: Call, group_id: str) -> GroupJson:
    return group_json(await GROUPS.get(call.store, group_id))


@router.patch("/groups/{group_id}")
async def update_group(call: Call, group_id: str, body: GroupUpdate) -> GroupJson:
    async def work(tx: Tx) -> Group:
        old = await GROUPS.lock(tx, group_id)
        if old.kind == "round_robin":
            return await round_robin.save_group(tx, _changed(old, body), old, body.shared_block_ids)
        return await groups.update_group(tx, old, _changed(old, body), body.shared_block_ids or ())

    return group_json(await call.store.write(work))


@router.delete("/groups/{group_id}")
async def delete_group(call: Call, group_id: str) -> None:
    """Its agents stay, and the manager's `enable_sleeptime` is turned off."""
    await call.store.write(lambda tx: groups.delete_group(tx, group_id))


@router.get("/agents/{agent_id}/groups")
async def list_agent_groups(
    call: Call, agent_id: str, page: Page, manager_type: ManagerType | None = None
) -> list[GroupJson]:
    """The groups that the agent manages or is a member of."""
    await AGENTS.get(call.store, agent_id)
    return [group_json(group) for group in await group_store.page(call.store, page, manager_type, agent_id)]


@router.patch("/agents/{agent_id}/sleeptime")
async def update_sleeptime(call: Call, agent_id: str, body: SleeptimeUpdate) -> GroupJson:
    """Sets how many turns go by between two passes."""
    frequency = body.sleeptime_agent_frequency
    return group_json(await call.store.write(lambda tx: groups.set_frequency(tx, agent_id, frequency)))
