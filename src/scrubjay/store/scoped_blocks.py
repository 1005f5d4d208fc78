"""An agent's blocks as one scope sees them.

Outside the agent's home scope, a block with `scope: "user"` has a value of its own. That value is a hidden block whose
`source_id` names the original, so it has versions like any other. It is stored at its first edit.
"""

from msgspec.structs import replace

from scrubjay.domain.blocks import Block
from scrubjay.domain.scopes import OWNER, Scope, derived_id
from scrubjay.store import blocks, scopes
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.sql import Sql, Tx, marks


def _with_own_value(source: Block, scope: Scope, stored: dict[str, Block]) -> Block:
    id = derived_id("block", source.id, scope.id)
    own = stored.get(id) or Block(id=id, created_at=source.created_at, label=source.label, value="", version=0)
    return replace(
        own,
        label=source.shared_label or source.label,
        description=source.description if source.shared_description is None else source.shared_description or None,
        limit=source.limit,
        read_only=source.read_only,
        settings_version=source.settings_version,
        hidden=True,
        source_id=source.id,
        scope_id=scope.id,
    )


async def visible(sql: Sql, scope: Scope, agent_id: str) -> list[Block]:
    """The blocks of the agent that speaks, oldest first. Everything that shows or edits them in a turn starts here."""
    held = await blocks.of_agent(sql, agent_id)
    if scope.is_home_of(agent_id) and not scope.isolation:
        return held
    common = {each.id for each in (held if agent_id == scope.agent_id else await blocks.of_agent(sql, scope.agent_id))}
    ids = scope.readable_ids
    stored = {each.id: each for each in await BLOCKS.select(sql, f"scope_id IN ({marks(ids)})", *ids)}
    isolated = {each.label: each for each in (await BLOCKS.by_ids(sql, scope.isolated_block_ids)).values()}

    shown: dict[str, Block] = {}
    for block in held:
        if block.id in common and scope.audience == OWNER:
            shown[block.label] = block
        elif block.scope == "agent":
            shown[block.label] = replace(block, read_only=True)
        elif not block.private:
            own = _with_own_value(block, scope.base if block.id in common else scope, stored)
            shown[own.label] = own
    theirs = {label for label, block in shown.items() if (block.source_id or block.id) in common}
    for block in stored.values():
        if block.source_id is None and block.label not in shown:  # an agent made it in this scope
            shown[block.label] = block
            theirs.add(block.label)
    for label in theirs & shown.keys():
        if label in isolated:
            shown[label] = isolated[label]
        elif scope.isolated_only and shown[label].scope_id != scope.id:
            shown[label] = replace(shown[label], read_only=True)
    return list(shown.values())


async def lock(tx: Tx, scope: Scope, agent_id: str, label: str) -> Block | None:
    """The visible block with this label, as it stands now. Change it with `blocks.update`, unless it is read-only."""

    async def labelled() -> Block | None:
        return next((block for block in await visible(tx, scope, agent_id) if block.label == label), None)

    if (block := await labelled()) is None or block.read_only:
        return block
    if block.source_id is None:
        return await BLOCKS.lock(tx, block.id)
    await scopes.lock(tx, scope if block.scope_id == scope.id else scope.base)  # the value may have no row yet
    await BLOCKS.lock_if_exists(tx, block.id)
    return await labelled()
