"""Carries a specialist's values in the file of the scope's agent, which doesn't hold the blocks that they belong to.

In the file, such a value's source is a stand-in: an empty hidden block that names the specialist. After an import it
keeps the values until an agent of that name has a block of that label.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.records import new_id
from scrubjay.domain.scopes import derived_id
from scrubjay.store import agents, block_versions, blocks
from scrubjay.store.agents import AgentFilter
from scrubjay.store.blocks import BLOCKS, BlockFilter
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql, Tx

_MARK = "scrubjay-stand-in"
_ALL = Page(limit=2**31 - 1, order="asc")


async def with_stand_ins(sql: Sql, values: list[Block], held: list[Block]) -> list[Block]:
    """The values, after a stand-in for each source that is not among `held`."""
    missing = {each.source_id for each in values if each.source_id} - {each.id for each in held}
    made: dict[str | None, Block] = {}
    for id, source in (await BLOCKS.by_ids(sql, missing)).items():
        holders = await agents.page(sql, Page(limit=1, order="asc"), await agents.where(sql, AgentFilter(block_id=id)))
        name = next((agent.name for agent in holders), source.metadata.get("specialist"))
        made[id] = Block(
            id=new_id("block"),
            label=source.label,
            value="",
            hidden=True,
            entity_id=_MARK,
            metadata={"specialist": name},
        )
    return [*made.values(), *(replace(v, source_id=made[v.source_id].id) if v.source_id in made else v for v in values)]


async def _source_for(sql: Sql, stand_in: Block) -> str | None:
    name = stand_in.metadata.get("specialist")
    for each in (name, f"{name}_copy") if isinstance(name, str) else ():  # an import may add the suffix
        found = await agents.page(sql, Page(limit=2), await agents.where(sql, AgentFilter(name=each)))
        if found:
            held = await blocks.of_agent(sql, found[0].id) if len(found) == 1 else []
            return next((block.id for block in held if block.label == stand_in.label), None)
    return None


async def settle(tx: Tx, store: Callable[[Block, list[BlockVersion]], Awaitable[None]]) -> list[str]:
    """Moves values from the project's stand-ins to the specialists that are here. Returns a warning for each other."""
    warnings = []
    where = await blocks.where(tx, BlockFilter(fields={"entity_id": _MARK}, with_hidden=True))
    for stand_in in await BLOCKS.page(tx, _ALL, where):
        source_id, waiting = await _source_for(tx, stand_in), 0
        for old in await blocks.values_of(tx, stand_in.id):
            id = source_id and derived_id("block", source_id, old.scope_id or "")
            if not id or await BLOCKS.find(tx, id):
                waiting += 1
                continue
            versions = await block_versions.page(tx, old.id, _ALL)
            await BLOCKS.delete(tx, old.id)  # not `blocks.delete`, which would mask its text in the scope's prompts
            await store(
                replace(old, id=id, source_id=source_id),
                [replace(each, id=new_id("version"), block_id=id) for each in versions],
            )
        if waiting:
            name = stand_in.metadata.get("specialist") or "a specialist"
            warnings.append(
                f"Values of the block {stand_in.label} of {name} are kept but not in use ({waiting}). "
                "They go to that agent when you import it, if no other has its name."
            )
        else:
            await blocks.delete(tx, stand_in.id)
    return warnings
