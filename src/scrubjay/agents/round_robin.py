"""Round-robin groups. As in Letta's last release, one is a list of agents that share blocks, and takes no turns."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.errors import Invalid
from scrubjay.domain.groups import Group
from scrubjay.store import blocks
from scrubjay.store.agents import AGENTS
from scrubjay.store.groups import GROUPS
from scrubjay.store.sql import Tx


async def save_group(tx: Tx, group: Group, old: Group | None, block_ids: Sequence[str] | None) -> Group:
    """Gives every member the shared blocks. A member or a block that leaves the group is not detached."""
    if not group.agent_ids:
        raise Invalid("agent_ids must name at least one agent.")
    if old:  # some may have been deleted since
        gone = set(old.agent_ids) - (await AGENTS.by_ids(tx, old.agent_ids)).keys()
        group = replace(group, agent_ids=tuple(id for id in group.agent_ids if id not in gone))
    if block_ids is None:
        held = await blocks.BLOCKS.by_ids(tx, group.shared_block_ids)
        block_ids = [id for id in group.shared_block_ids if id in held]
    group = replace(group, shared_block_ids=tuple(dict.fromkeys(block_ids)))
    members = [await AGENTS.lock(tx, id) for id in sorted(group.agent_ids)]
    for block_id in sorted(group.shared_block_ids):
        block = await blocks.BLOCKS.lock(tx, block_id)
        for member in members:
            await blocks.attach(tx, member.id, block)
    await GROUPS.upsert(tx, group)
    return group
