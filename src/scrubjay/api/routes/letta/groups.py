"""Groups. The one kind that runs is the sleep-time group: a manager, and helpers that tidy its memory."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.agents import sleeptime
from scrubjay.agents.lifecycle import update_agent
from scrubjay.api.routes.letta.sleeptime import group_json
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.groups import Group
from scrubjay.domain.records import Json, Value, new_id, now
from scrubjay.letta.fields import Names
from scrubjay.store import blocks, groups
from scrubjay.store.agents import AGENTS
from scrubjay.store.groups import GROUPS
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx

router = Router("/v1")

ManagerType = Literal["round_robin", "supervisor", "dynamic", "sleeptime", "voice_sleeptime", "swarm"]


class ManagerConfig(Value, frozen=True):
    manager_type: ManagerType
    manager_agent_id: str | None = None
    sleeptime_agent_frequency: Annotated[int, Meta(ge=1, le=sleeptime.MOST_UNREAD)] | None = None


class GroupUpdate(Value, kw_only=True, frozen=True):
    agent_ids: Names | None = None
    description: str | None = None
    manager_config: ManagerConfig | None = None
    shared_block_ids: Names | None = None


class GroupCreate(GroupUpdate, kw_only=True, frozen=True):
    agent_ids: Names
    manager_config: ManagerConfig = ManagerConfig("round_robin")


def _changed(group: Group, body: GroupUpdate) -> Group:
    config = body.manager_config or ManagerConfig("sleeptime")
    if config.manager_type != "sleeptime":
        raise Invalid(
            f"A {config.manager_type} group can't run here: only `sleeptime` groups do. For agents that work together,"
            " use navigation or the tools send_message_to_agent_and_wait_for_reply and its like."
        )
    if not group.manager_id or config.manager_agent_id not in (None, group.manager_id):
        raise Invalid("A group needs a manager_agent_id, which can't be changed later.")
    members = tuple(dict.fromkeys(group.agent_ids if body.agent_ids is None else body.agent_ids))
    if not members or group.manager_id in members:
        raise Invalid("agent_ids must name at least one helper, and not the manager.")
    return replace(
        group,
        agent_ids=members,
        description=group.description if body.description is None else body.description,
        frequency=config.sleeptime_agent_frequency or group.frequency,
    )


async def _share(tx: Tx, group: Group, body: GroupUpdate) -> Json:
    """The helpers hold the manager's blocks, so a block is shared by giving it to the manager."""
    manager = await AGENTS.lock(tx, group.manager_id or "")
    for id in body.agent_ids or ():
        # A helper loses the blocks that its manager lacks, and is deleted with it. No other agent should meet that.
        if (await AGENTS.get(tx, id)).agent_type != "sleeptime_agent":
            raise Invalid(f"{id} can't be a helper: its agent_type must be sleeptime_agent.")
        if await groups.helps_elsewhere(tx, id, group.id):
            raise Conflict(f"{id} is a helper in another group.")
    if manager.agent_type == "sleeptime_agent":
        raise Invalid("A sleeptime_agent can't manage a group.")
    for block_id in body.shared_block_ids or ():
        await blocks.attach(tx, manager.id, await blocks.BLOCKS.lock(tx, block_id))
    await sleeptime.keep_helper(tx, manager)
    return group_json(await GROUPS.get(tx, group.id))


@router.post("/groups/")
async def create_group(call: Call, body: GroupCreate) -> Json:
    """Turns on `enable_sleeptime` for the manager."""
    manager_id = body.manager_config.manager_agent_id
    group = _changed(Group(id=new_id("group"), kind="sleeptime", manager_id=manager_id), body)

    async def work(tx: Tx) -> Json:
        manager = await AGENTS.lock(tx, manager_id or "")
        if present := await groups.sleeptime_of(tx, manager.id):
            raise Conflict(f"{manager.id} already manages {present.id}.")
        await GROUPS.insert(tx, group)
        await update_agent(tx, replace(manager, enable_sleeptime=True))
        return await _share(tx, group, body)

    return await call.store.write(work)


@router.get("/groups/")
async def list_groups(call: Call, page: Page, manager_type: ManagerType | None = None) -> list[Json]:
    return [group_json(group) for group in await groups.page(call.store, page, manager_type)]


@router.get("/groups/count")
async def count_groups(call: Call) -> int:
    return await GROUPS.count(call.store)


@router.get("/groups/{group_id}")
async def retrieve_group(call: Call, group_id: str) -> Json:
    return group_json(await GROUPS.get(call.store, group_id))


@router.patch("/groups/{group_id}")
async def update_group(call: Call, group_id: str, body: GroupUpdate) -> Json:
    async def work(tx: Tx) -> Json:
        group = replace(_changed(await GROUPS.lock(tx, group_id), body), updated_at=now())
        await GROUPS.update(tx, group)
        return await _share(tx, group, body)

    return await call.store.write(work)


@router.delete("/groups/{group_id}")
async def delete_group(call: Call, group_id: str) -> None:
    """Its agents stay, and the manager's `enable_sleeptime` is turned off."""

    async def work(tx: Tx) -> None:
        manager = await AGENTS.lock(tx, (await GROUPS.get(tx, group_id)).manager_id or "")
        await GROUPS.delete(tx, group_id)
        await update_agent(tx, replace(manager, enable_sleeptime=False))

    await call.store.write(work)


@router.get("/agents/{agent_id}/groups")
async def list_agent_groups(
    call: Call, agent_id: str, page: Page, manager_type: ManagerType | None = None
) -> list[Json]:
    """The groups that the agent manages or is a member of."""
    await AGENTS.get(call.store, agent_id)
    return [group_json(group) for group in await groups.page(call.store, page, manager_type, agent_id)]
