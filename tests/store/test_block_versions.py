from msgspec.structs import replace

from scrubjay.domain.blocks import Block
from scrubjay.domain.records import new_id
from scrubjay.store import block_versions, blocks
from scrubjay.store.paging import Where


async def test_every_version_of_a_long_history_reads_back(start_runtime):
    store = (await start_runtime()).store
    first = Block(id=new_id("block"), label="notes", value="A line of the café's notes.\n" * 50)
    values = [first.value]

    async def write(tx):
        block, last = first, None
        await blocks.insert(tx, block, "me")
        for number in range(2, 506):
            if number == 20:  # its newest version no longer has its value
                await block_versions.rewrite(tx, block.id, {last.id}, lambda v: replace(v, value=f"!{v.value}"))
                values[-1] = f"!{values[-1]}"
            lines = block.value.split("\n")
            lines[number % 50] = f"Line {number} of the café's notes."
            block = await blocks.update(tx, block, replace(block, value="\n".join(lines)), "me", keep_prompts=True)
            values.append(block.value)
            last = await block_versions.find(tx, block.id, number) if number == 19 else None

    await store.write(write)
    assert [each.value for each in await block_versions.scan(store, Where("block_id = ?", first.id))] == values
    for number in (1, 19, 20, 499, 500, 505):
        assert (await block_versions.find(store, first.id, number)).value == values[number - 1]
