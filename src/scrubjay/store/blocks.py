"""Queries on blocks, their versions and who holds them."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from scrubjay.domain import phrases
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.records import Value, now
from scrubjay.store import block_versions, conversations, removals, tags
from scrubjay.store.audiences import SCOPE_IDS
from scrubjay.store.paging import Where, json_field
from scrubjay.store.sql import Sql, Tx, cached, marks, unique, value
from scrubjay.store.table import Table

BLOCKS = Table(
    "blocks",
    Block,
    "Block",
    {"label": lambda b: b.label, "hidden": lambda b: int(bool(b.hidden))},
    fixed={"scope_id": lambda b: b.scope_id, "source_id": lambda b: b.source_id},
)


class BlockFilter(Value, frozen=True):
    label: str | None = None
    tags: Sequence[str] = ()
    match_all_tags: bool = False
    fields: dict[str, str | None] = {}  # text fields of the record that must be equal
    containing: dict[str, str | None] = {}  # and those that must hold a text, in any letter case
    templates_only: bool = False
    holders_over: int | None = None  # the number of agents that hold the block, with the next two
    holders_under: int | None = None
    holders_among: Sequence[int] = ()
    with_hidden: bool = False
    audience: str | None = None  # lists what is stored in this user's scopes, in place of what is in none
    scope_ids: Sequence[str] = ()  # the same, for these scopes


async def insert(tx: Tx, block: Block, author: str) -> None:
    await BLOCKS.insert(tx, block)
    await tags.add(tx, "block", block.id, block.tags)
    await block_versions.record(tx, block, author)


async def update(
    tx: Tx,
    old: Block,
    new: Block,
    author: str,
    *,
    keep_prompts: bool = False,
    removed: Callable[[str, str], set[int]] = phrases.removed,
) -> Block:
    """Stores `new` as the next version of `old`, which the caller has locked.

    Text that it takes out leaves the holders' prompts, unless `keep_prompts` spares their cached prefixes. `removed`
    finds that text's phrases, for a caller that has them at hand.
    """
    if new == old:
        return old
    new = replace(new, version=old.version + 1, updated_at=now())
    if old.version == 0:  # a scope's value, at its first edit
        await insert(tx, new, author)
        return new
    if (new.description, new.limit, new.read_only) != (old.description, old.limit, old.read_only):
        new = replace(new, settings_version=new.version)
    if new.scope != old.scope:  # every prompt that shows it is rendered afresh
        new = replace(new, last_removal=new.version, settings_version=new.version)
    if not keep_prompts and not phrases.only_adds(old.text, new.text):
        new = replace(new, last_removal=new.version)
        await removals.record_edit(tx, new.id, removed(old.text, new.text))
    if new.label != old.label:
        with unique(f"An agent that holds this block already has one labelled {new.label!r}."):
            await tx.rows("UPDATE agent_blocks SET label = ? WHERE block_id = ?", new.label, new.id)
    if new.tags != old.tags:
        await tags.put(tx, "block", new.id, new.tags)
    await BLOCKS.update(tx, new)
    await block_versions.record(tx, new, author, old)
    return new


async def attach(tx: Tx, agent_id: str, block: Block) -> None:
    if block.scope_id:
        raise Invalid(f"The block {block.id} belongs to one scope, so no agent can hold it.")
    query = "INSERT INTO agent_blocks (agent_id, label, block_id) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    await tx.rows(query, agent_id, block.label, block.id)
    held = await value(tx, "SELECT block_id FROM agent_blocks WHERE agent_id = ? AND label = ?", agent_id, block.label)
    if held != block.id:
        raise Conflict(f"The agent already has a block labelled {block.label!r}.")


async def detach(tx: Tx, agent_id: str, block_id: str, *, keep_prompts: bool = False) -> bool:
    """Whether the agent held the block. Its text leaves the agent's prompts, as in `update`."""
    if not await tx.change("DELETE FROM agent_blocks WHERE agent_id = ? AND block_id = ?", agent_id, block_id):
        return False
    block = await BLOCKS.get(tx, block_id)
    if keep_prompts:
        await removals.record_own_detach(tx, agent_id, block)
    else:
        await removals.record_detach(tx, agent_id, block, phrases.phrases_of(block.text))
    return True


async def phrases_ever(sql: Sql, block: Block) -> set[int]:
    """The hashes of its text, and of what operators have taken out of it."""
    return phrases.phrases_of(block.text) | await removals.phrases_of_block(sql, block.id)


async def delete(tx: Tx, block_id: str) -> None:
    """Deletes the block with its versions and its scopes' values. Their text leaves the prompts that showed it."""
    block = await BLOCKS.lock(tx, block_id)
    gone = await phrases_ever(tx, block)
    if block.scope_id:
        await removals.record_in_scope(tx, block.scope_id, block_id, gone)
    else:
        while await delete_value_batch(tx, block_id):
            pass
        isolating = await conversations.isolating(tx, block_id) if block.hidden else []
        for agent_id in await removals.holders_ever(tx, block_id) + [each.agent_id for each in isolating]:
            await removals.record_detach(tx, agent_id, block, gone)
    await BLOCKS.delete(tx, block_id)


async def values_of(sql: Sql, block_id: str) -> list[Block]:
    return await BLOCKS.select(sql, "source_id = ?", block_id)


async def delete_value_batch(tx: Tx, block_id: str) -> bool:
    """Deletes some scopes' values of the block. False if it has none left."""
    values = await BLOCKS.select(tx, "source_id = ?", block_id, tail=f"LIMIT 50{tx.for_update}")
    for each in values:
        await delete(tx, each.id)
    return bool(values)


async def of_agent(sql: Sql, agent_id: str, isolated_ids: Sequence[str] = ()) -> list[Block]:
    """The agent's blocks, oldest first. A conversation's isolated copies stand in for those of the same label."""
    query = "SELECT b.data FROM agent_blocks h JOIN blocks b ON b.id = h.block_id WHERE h.agent_id = ? ORDER BY b.seq"
    held = list(await cached(sql, "blocks", agent_id, BLOCKS.load, query, agent_id))
    if not isolated_ids:
        return held
    copies = {block.label: block for block in (await BLOCKS.by_ids(sql, isolated_ids)).values()}
    return [copies.get(block.label, block) for block in held]


async def of_agents(sql: Sql, agent_ids: Sequence[str]) -> dict[str, list[Block]]:
    held = defaultdict(list)
    query = "SELECT b.data, h.agent_id FROM agent_blocks h JOIN blocks b ON b.id = h.block_id"
    for row in await sql.rows(f"{query} WHERE h.agent_id IN ({marks(agent_ids)}) ORDER BY b.seq", *agent_ids):
        held[row[1]].append(BLOCKS.load(sql, row))
    return held


def held_by(agent_id: str) -> Where:
    return Where().narrow("id IN (SELECT block_id FROM agent_blocks WHERE agent_id = ?)", agent_id)


async def where(sql: Sql, wanted: BlockFilter) -> Where:
    if wanted.scope_ids:
        found = Where().narrow(f"scope_id IN ({marks(wanted.scope_ids)})", *wanted.scope_ids)
    elif wanted.audience:
        found = Where().narrow(f"scope_id IN ({SCOPE_IDS})", sql.project, wanted.audience)
    else:
        found = Where("scope_id IS NULL" if wanted.with_hidden else "hidden = 0")
    found.equal(label=wanted.label)
    for name, text in wanted.fields.items():
        found.matches(json_field(sql, name), text)
    for name, text in wanted.containing.items():
        found.contains(json_field(sql, name), text)
    if wanted.templates_only:
        found.scan(f"{json_field(sql, 'is_template')} IS NOT NULL")
    holders = "(SELECT count(*) FROM agent_blocks WHERE block_id = blocks.id)"
    for comparison, count in ((">", wanted.holders_over), ("<", wanted.holders_under)):
        if count is not None:
            found.scan(f"{holders} {comparison} ?", count)
    if wanted.holders_among:
        found.scan(f"{holders} IN ({marks(wanted.holders_among)})", *wanted.holders_among)
    await tags.require(sql, found, "block", wanted.tags, wanted.match_all_tags)
    return found
