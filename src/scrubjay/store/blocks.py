"""Queries on blocks, their versions and who holds them."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.errors import Conflict
from scrubjay.domain.records import new_id, now
from scrubjay.store.sql import Duplicate, Sql, Tx, value
from scrubjay.store.table import Table

BLOCKS = Table("blocks", Block, "Block", {"label": lambda b: b.label})
VERSIONS = Table(
    "block_versions", BlockVersion, "Block version", {"block_id": lambda v: v.block_id, "version": lambda v: v.version}
)


async def _record_version(tx: Tx, block: Block, author: str) -> None:
    version = BlockVersion(
        id=new_id("version"),
        created_at=block.updated_at or block.created_at,
        block_id=block.id,
        version=block.version,
        label=block.label,
        value=block.value,
        description=block.description,
        author=author,
    )
    await VERSIONS.insert(tx, version)


async def insert(tx: Tx, block: Block, author: str) -> None:
    await BLOCKS.insert(tx, block)
    await _record_version(tx, block, author)


async def update(tx: Tx, old: Block, new: Block, author: str) -> Block:
    """Stores `new` as the next version of `old`, which the caller has locked."""
    if new == old:
        return old
    new = replace(new, version=old.version + 1, updated_at=now())
    if new.label != old.label:
        try:
            await tx.rows("UPDATE agent_blocks SET label = ? WHERE block_id = ?", new.label, new.id)
        except Duplicate:
            raise Conflict(f"An agent that holds this block already has one labelled {new.label!r}.") from None
    await BLOCKS.update(tx, new)
    await _record_version(tx, new, author)
    return new


async def attach(tx: Tx, agent_id: str, block: Block) -> None:
    await tx.rows(
        "INSERT INTO agent_blocks (agent_id, label, block_id) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        agent_id,
        block.label,
        block.id,
    )
    holder = await value(
        tx, "SELECT block_id FROM agent_blocks WHERE agent_id = ? AND label = ?", agent_id, block.label
    )
    if holder != block.id:
        raise Conflict(f"The agent already has a block labelled {block.label!r}.")


async def detach(tx: Tx, agent_id: str, block_id: str) -> bool:
    query = "DELETE FROM agent_blocks WHERE agent_id = ? AND block_id = ? RETURNING 1"
    return bool(await tx.rows(query, agent_id, block_id))


async def of_agent(sql: Sql, agent_id: str, isolated_ids: Sequence[str] = ()) -> list[Block]:
    """The agent's blocks, oldest first. A conversation's isolated copies stand in for those of the same label."""
    query = "SELECT b.data FROM agent_blocks h JOIN blocks b ON b.id = h.block_id WHERE h.agent_id = ? ORDER BY b.seq"
    held = [BLOCKS.load(sql, row) for row in await sql.rows(query, agent_id)]
    if not isolated_ids:
        return held
    copies = {block.label: block for block in (await BLOCKS.by_ids(sql, isolated_ids)).values()}
    return [copies.get(block.label, block) for block in held]
