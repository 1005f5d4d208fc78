"""What queries may rely on, checked on both databases."""

import asyncio

import pytest

from scrubjay.domain.errors import ConfigError, Malformed
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Dangling, Duplicate, Store, containing, marks, value
from tests.support.postgres import fresh_url

INSERT = "INSERT INTO nodes (id, lease_until) VALUES (?, ?)"


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    return fresh_url() if request.param == "postgres" else str(tmp_path / "store.db")


@pytest.fixture
async def store(address):
    db = await open_database(address)
    yield Store(db, "default")
    await db.close()


def add(store, id, number=0):
    return store.write(lambda tx: tx.rows(INSERT, id, number))


async def ids(store):
    return [id for (id,) in await store.rows("SELECT id FROM nodes ORDER BY id")]


async def test_placeholders_and_values(store):
    await store.write(lambda tx: tx.many(INSERT, [("what?", 2**62), ("50%_\\", 1), ("é😀", 2)]))
    await store.write(lambda tx: tx.many(INSERT, []))
    assert await store.rows("SELECT id, '?' FROM nodes WHERE lease_until = ? -- why?", 2**62) == [("what?", "?")]
    query = "SELECT id FROM nodes WHERE lease_until >= ?2 AND lease_until <= ?2 AND id <> ?1 AND id <> ?"
    assert await store.slow_rows(query, "a", 2, "b") == [("é😀",)]
    like = "SELECT count(*) FROM nodes WHERE lower(id) LIKE lower(?) ESCAPE '\\' AND lease_until = ?"
    assert await value(store, like, containing("%_\\"), 1) == 1
    assert await store.rows(f"SELECT id FROM nodes WHERE id IN ({marks([])})") == []
    ((total, mean),) = await store.rows("SELECT sum(lease_until), avg(lease_until) FROM nodes WHERE lease_until < 9")
    assert (total, type(total), mean, type(mean)) == (3, int, 1.5, float)


async def test_text_sorts_by_code_point(store):
    names = ["b", "A", "é", "a b", "ab", "Z", "_"]
    await asyncio.gather(*(add(store, name) for name in names))
    assert await ids(store) == sorted(names)


async def test_errors_are_translated(store):
    await add(store, "a")
    with pytest.raises(Duplicate):
        await add(store, "a")
    with pytest.raises(Dangling):
        await store.write(lambda tx: tx.many("INSERT INTO token_agents VALUES (?, ?)", [("no token", "a")]))
    with pytest.raises(Malformed, match="too large"):
        await add(store, "b", 2**70)
    with pytest.raises(Malformed, match="too large"):
        await store.rows("SELECT id FROM nodes LIMIT ?", 2**70)
    assert await ids(store) == ["a"]


async def test_a_failed_write_leaves_nothing_and_spares_its_neighbours(store):
    heard = []
    store.db.listen("topic", heard.append)

    async def fail(tx):
        await tx.rows(INSERT, "bad", 0)
        tx.notify("topic", "bad")
        tx.after_commit(lambda: heard.append("bad"))
        raise KeyError("no")

    outcomes = await asyncio.gather(add(store, "a"), store.write(fail), add(store, "b"), return_exceptions=True)
    assert isinstance(outcomes[1], KeyError)
    assert (await ids(store), heard) == (["a", "b"], [])


async def test_a_savepoint_undoes_its_block_alone(store):
    heard = []
    store.db.listen("topic", heard.append)

    async def work(tx):
        await tx.rows(INSERT, "a", 0)
        with pytest.raises(Duplicate):
            async with tx.savepoint():
                await tx.rows(INSERT, "b", 0)
                tx.notify("topic", "undone")
                await tx.rows(INSERT, "a", 0)
        async with tx.savepoint():
            await tx.within("other").rows(INSERT, "c", 0)
        tx.within("other").notify("topic", "kept")
        tx.after_commit(lambda: 1 / 0)
        tx.after_commit(lambda: heard.append("called"))
        return tx.within("other").project

    assert await store.write(work) == "other"
    assert (await ids(store), heard) == (["a", "c"], ["kept", "called"])


async def test_locked_rows_lose_no_update(store):
    await add(store, "counter")

    async def increase(tx):
        count = await value(tx, "SELECT lease_until FROM nodes WHERE id = 'counter'" + tx.for_update)
        await tx.rows("UPDATE nodes SET lease_until = ?", count + 1)

    await asyncio.gather(*(store.write(increase) for _ in range(40)))
    assert await value(store, "SELECT lease_until FROM nodes") == 40


async def test_a_write_outlives_its_cancelled_caller_and_close_waits_for_it(address):
    store = Store(await open_database(address), "default")
    caller = asyncio.ensure_future(add(store, "a"))
    await asyncio.sleep(0)
    caller.cancel()
    await store.db.close()
    store = Store(await open_database(address), "default")
    assert await ids(store) == ["a"]
    await store.db.close()


async def test_a_newer_store_is_refused(address):
    db = await open_database(address)
    await db.write("default", lambda tx: tx.rows("INSERT INTO scrubjay_migrations VALUES ('9999_future.sql')"))
    await db.close()
    with pytest.raises(ConfigError, match="newer Scrubjay"):
        await open_database(address)


async def test_later_writes_are_seen_by_the_next_statement_and_undone_with_their_savepoint(store):
    async def work(tx):
        tx.later(INSERT, "a", 1)
        tx.within("other").later(INSERT, "b", 2)
        seen = await value(tx, "SELECT count(*) FROM nodes")
        tx.later(INSERT, "c", 3)
        for id, error in (("a", Duplicate), ("undone", Malformed)):
            with pytest.raises(error):
                async with tx.savepoint():
                    tx.later(INSERT, id, 4)
                    if error is Malformed:
                        raise Malformed("no")
        tx.later(INSERT, "d", 5)
        return seen

    assert (await store.write(work), await ids(store)) == (2, ["a", "b", "c", "d"])
