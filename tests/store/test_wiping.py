"""What a delete leaves in a SQLite store's files."""

import asyncio
import random
import re
import subprocess
from contextlib import closing

import apsw
import pytest

from scrubjay.domain.blocks import Block
from scrubjay.store.backends import wipe
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
async def store(path):
    db = await open_database(str(path))
    yield Store(db, "default")
    await db.close()


def block(number, repeats=1):
    return Block(id=f"block-{number}", label="l", value=f"<{number:05}>" * repeats)


def numbers_in(path):
    """Read by another process, as closing the file here would drop SQLite's locks."""
    held = subprocess.run(["cat", path, f"{path}-wal"], capture_output=True).stdout
    return {int(number) for number in re.findall(rb"<(\d{5})>", held)}


async def churn(store, seed):
    """Moves rows between pages, and removes most without a wipe. Returns the numbers that are left."""
    chance, live = random.Random(seed), list(range(6000))
    await store.write(lambda tx: BLOCKS.insert_many(tx, [block(n, chance.randint(1, 30)) for n in live]))

    async def work(tx):
        for number in chance.sample(live, 100):
            await BLOCKS.update(tx, block(number, chance.randint(1, 60)))
        for _ in range(100):
            await tx.rows("DELETE FROM blocks WHERE id = ?", f"block-{live.pop(chance.randrange(len(live)))}")

    for _ in range(50):
        await store.write(work)
    return set(live)


async def test_rows_that_moved_between_pages_leave_no_copy(store, path):
    """SQLite 3.50 leaves some in the unused middle of pages, in spite of `secure_delete`."""
    live = await churn(store, seed=0)
    gone = live.pop()
    await store.write(lambda tx: BLOCKS.delete(tx, f"block-{gone}"))
    assert numbers_in(path) == live


async def test_deletes_finish_amid_writes_and_scans(store, path):
    await store.write(lambda tx: BLOCKS.insert_many(tx, [block(number) for number in range(20)]))
    stop = asyncio.Event()

    async def keep(step):
        while not stop.is_set():
            await step()
            await asyncio.sleep(0)

    steps = [lambda: store.write(lambda tx: tx.rows("UPDATE blocks SET hidden = 1 - hidden"))] * 4
    steps += [lambda: store.slow_rows("SELECT count(*) FROM blocks a, blocks b, blocks c")] * 4
    busy = [asyncio.create_task(keep(step)) for step in [*steps, lambda: BLOCKS.select(store)]]
    for number in range(10):
        await store.write(lambda tx, number=number: BLOCKS.delete(tx, f"block-{number}"))
        assert number not in numbers_in(path)
    stop.set()
    await asyncio.gather(*busy)
    assert numbers_in(path) == set(range(10, 20))


async def test_another_programs_read_only_delays_the_wipe(store, path, monkeypatch, caplog):
    monkeypatch.setattr(wipe, "WAIT_SECONDS", 0.1)
    await store.write(lambda tx: BLOCKS.insert(tx, block(1)))
    with closing(apsw.Connection(str(path))) as other:
        other.execute("BEGIN; SELECT count(*) FROM blocks").fetchall()
        await store.write(lambda tx: BLOCKS.delete(tx, "block-1"))
        assert "Another program is reading" in caplog.text and numbers_in(path) == {1}
        await store.write(lambda tx: BLOCKS.insert(tx, block(2)))
    async with asyncio.timeout(30):
        while numbers_in(path) != {2}:
            await asyncio.sleep(0.05)
