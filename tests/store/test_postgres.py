"""What only a database shared over the network can get wrong."""

import asyncio
import os
import socket
from contextlib import suppress

import pytest

from scrubjay.domain.errors import ConfigError, Invalid, Malformed, Unavailable
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Duplicate, Store, Unconfirmed, value
from tests.support.postgres import Postgres, fresh_url, shared

INSERT = "INSERT INTO nodes (id, lease_until) VALUES (?, 0)"


@pytest.fixture
async def connect():
    opened = []

    async def connect(url):
        opened.append(db := await open_database(url))
        return Store(db, "default")

    yield connect
    for db in opened:
        await db.close()


def add(store, id):
    return store.write(lambda tx: tx.rows(INSERT, id))


async def notify(store, *payloads):
    async def work(tx):
        for payload in payloads:
            tx.notify("topic", payload)

    await store.write(work)


async def test_nodes_that_start_together_migrate_once(connect):
    url = fresh_url()
    first, *_ = await asyncio.gather(*(connect(url) for _ in range(4)))
    assert await value(first, "SELECT count(*) FROM scrubjay_migrations WHERE name = '0001_core.sql'") == 1


async def test_notices_of_any_size_reach_every_node_once_and_in_order(connect):
    url = fresh_url()
    one, two = await connect(url), await connect(url)
    here, there = asyncio.Queue(), asyncio.Queue()
    one.db.listen("topic", here.put_nowait)
    two.db.listen("topic", there.put_nowait)
    payloads = ["", "same", "same", "é'\\😀" * 9000, "x" * 30_000]
    await notify(one, *payloads)
    assert [await there.get() for _ in payloads] == payloads
    await notify(two, "last")
    assert [await here.get() for _ in range(len(payloads) + 1)] == [*payloads, "last"]


async def test_the_loser_of_a_deadlock_runs_again(connect):
    store = await connect(fresh_url())
    await asyncio.gather(add(store, "a"), add(store, "b"))
    holding = {"a": asyncio.Event(), "b": asyncio.Event()}

    def cross(first, second):
        async def work(tx):
            await tx.rows("SET LOCAL deadlock_timeout = '20ms'")
            await tx.rows("UPDATE nodes SET lease_until = lease_until + 1 WHERE id = ?", first)
            holding[first].set()
            await holding[second].wait()
            await tx.rows("UPDATE nodes SET lease_until = lease_until + 1 WHERE id = ?", second)

        return store.write(work)

    await asyncio.gather(cross("a", "b"), cross("b", "a"))
    assert await store.rows("SELECT lease_until FROM nodes") == [(2,), (2,)]


async def test_a_stalled_transaction_loses_its_locks_and_runs_again(connect):
    store = await connect(fresh_url())
    await add(store, "a")
    locked, wake = asyncio.Event(), asyncio.Event()

    async def stall(tx):
        await tx.rows("UPDATE nodes SET lease_until = lease_until + 1")
        locked.set()
        await wake.wait()
        await tx.rows("SELECT 1")

    stalled = asyncio.ensure_future(store.write(stall))
    await locked.wait()
    assert (
        await store.write(lambda tx: value(tx, "UPDATE nodes SET lease_until = lease_until + 10 RETURNING lease_until"))
        == 10
    )
    wake.set()
    await stalled
    assert await value(store, "SELECT lease_until FROM nodes") == 11


async def test_a_commit_that_is_cut_off_is_not_run_again(connect):
    url = fresh_url()
    store = await connect(url)
    shared().sql(
        "CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); RETURN NULL; END';"
        "CREATE CONSTRAINT TRIGGER die AFTER INSERT ON nodes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die()",
        url,
    )
    runs = []
    with pytest.raises(Unconfirmed):
        await store.write(lambda tx: runs.append(1) or tx.rows(INSERT, "a"))
    assert runs == [1]


async def test_a_swallowed_failure_is_never_acknowledged(connect):
    store = await connect(fresh_url())

    async def work(tx):
        await tx.rows(INSERT, "a")
        with suppress(Duplicate):
            await tx.rows(INSERT, "a")

    with pytest.raises(RuntimeError, match="savepoint"):
        await store.write(work)


async def test_text_that_it_cannot_hold_and_secrets_without_a_key(connect):
    store = await connect(fresh_url())
    for text in ("a\0b", "\ud800", os.urandom(8000).hex()):
        with pytest.raises(Malformed):
            await add(store, text)
    with pytest.raises(Invalid, match="SCRUBJAY_SECRET_KEY"):
        store.vault.seal(b"secret")


async def test_commits_are_durable_whatever_the_database_says(connect):
    url = fresh_url()
    shared().sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    assert await value(await connect(url + "?pool_size=3&sslmode=disable"), "SHOW synchronous_commit") == "on"


async def test_work_and_notices_resume_after_a_crash_of_the_database(connect):
    with Postgres() as server:
        url = server.new_database()
        one, two = await connect(url), await connect(url)
        heard = []
        two.db.listen("topic", heard.append)
        await add(one, "before")
        server.stop()
        for attempt in (add(one, "during"), one.rows("SELECT 1")):
            with pytest.raises(Unavailable):
                await attempt
        server.start()
        while not heard:
            with suppress(Unavailable):
                await notify(one, "back")
            await asyncio.sleep(0.05)
        assert await two.rows("SELECT id FROM nodes") == [("before",)]


async def test_a_bad_address_is_explained_without_its_password():
    missing = shared().url("missing").replace("scrubjay@", "scrubjay:hunter2@")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = {
            missing: "does not exist",
            missing + "?pool_size=many": "pool_size",
            f"postgresql://u:hunter2@127.0.0.1:{closed.getsockname()[1]}/x": "Can't connect",
            "postgresql://127.0.0.1:hunter2/x@127.0.0.1/x": "Percent-encode",
        }
        for url, cause in cases.items():
            with pytest.raises(ConfigError, match=cause) as caught:
                await open_database(url)
            assert "hunter2" not in str(caught.value)


async def test_a_node_makes_do_with_the_connections_that_the_database_allows(connect):
    server = shared()
    server.sql("CREATE USER few CONNECTION LIMIT 3")
    server.sql("CREATE DATABASE few OWNER few")
    store = await connect(server.url("few").replace("scrubjay@", "few@"))
    await asyncio.gather(*(add(store, str(n)) for n in range(40)), *(value(store, "SELECT 1") for _ in range(40)))
    assert await value(store, "SELECT count(*) FROM nodes") == 40


@pytest.mark.parametrize(
    ("option", "cause"), [("search_path=nowhere", "no schema"), ("default_transaction_read_only=on", "read-only")]
)
async def test_a_database_that_cannot_take_the_schema_says_why(connect, option, cause):
    with pytest.raises(ConfigError, match=cause):
        await connect(f"{fresh_url()}?{option}")
