"""Makes, changes and deletes sleep-time groups: a manager, and helpers that tidy its memory."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.agents.sleeptime import sync_helper
from scrubjay.domain.errors import Conflict, Invalid, NotFound
from scrubjay.domain.groups import Group
from scrubjay.domain.records import now
from scrubjay.store import blocks, groups
from scrubjay.store.agents import AGENTS
from scrubjay.store.groups import GROUPS
from scrubjay.store.sql import Tx


async def create_group(tx: Tx, group: Group, shared_block_ids: Sequence[str] = ()) -> Group:
    """Turns on the manager's `enable_sleeptime`."""
    _check_members(group)
    manager = await AGENTS.lock(tx, group.manager_id or "")
    if present := await groups.sleeptime_of(tx, manager.id):
        raise Conflict(f"{manager.id} already manages {present.id}.")
    await GROUPS.insert(tx, group)
    await update_agent(tx, replace(manager, enable_sleeptime=True))
    return await _share(tx, group, group.agent_ids, shared_block_ids)


async def update_group(tx: Tx, old: Group, new: Group, shared_block_ids: Sequence[str] = ()) -> Group:
    """The caller read `old` with `GROUPS.lock`."""
    _check_members(new)
    await GROUPS.update(tx, replace(new, updated_at=now()))
    return await _share(tx, new, new.agent_ids if new.agent_ids != old.agent_ids else (), shared_block_ids)


async def set_frequency(tx: Tx, manager_id: str, turns: int) -> Group:
    if (found := await groups.sleeptime_of(tx, manager_id)) is None:
        raise NotFound(f"{manager_id} has no sleep-time agent. Set enable_sleeptime first.")
    group = replace(await GROUPS.lock(tx, found.id), frequency=turns, updated_at=now())
    await GROUPS.update(tx, group)
    return group


async def delete_group(tx: Tx, group_id: str) -> None:
    if manager_id := (await GROUPS.get(tx, group_id)).manager_id:
        await update_agent(tx, replace(await AGENTS.lock(tx, manager_id), enable_sleeptime=False))
    await GROUPS.delete(tx, group_id)


def _check_members(group: Group) -> None:
    if not group.agent_ids or group.manager_id in group.agent_ids:
        raise Invalid("agent_ids must name at least one helper, and not the manager.")


async def _share(tx: Tx, group: Group, new_helper_ids: Sequence[str], block_ids: Sequence[str]) -> Group:
    """The helpers hold the manager's blocks, so a block is shared by giving it to the manager."""
    manager = await AGENTS.lock(tx, group.manager_id or "")
    for id in new_helper_ids:
        # A helper loses the blocks that its manager lacks, and is deleted with it. So it can't be an ordinary agent.
        if (await AGENTS.get(tx, id)).agent_type != "sleeptime_agent":
            raise Invalid(f"{id} can't be a helper: its agent_type must be sleeptime_agent.")
        if await groups.helps_elsewhere(tx, id, group.id):
            raise Conflict(f"{id} is a helper in another group.")
    if manager.agent_type == "sleeptime_agent":
        raise Invalid("A sleeptime_agent can't manage a group.")
    for block_id in block_ids:
        await blocks.attach(tx, manager.id, await blocks.BLOCKS.lock(tx, block_id))
    await sync_helper(tx, manager)
    return await GROUPS.get(tx, group.id)
