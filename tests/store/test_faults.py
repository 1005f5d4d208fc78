"""With a full disk, or a locked, damaged or foreign file, a write fails clearly and nothing acknowledged is lost."""

import asyncio
import resource
import shutil
import signal
from contextlib import closing, contextmanager

import apsw
import pytest

from scrubjay.domain.errors import ConfigError, Unavailable
from scrubjay.store.backends import sqlite
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


async def opened(path):
    return Store(await open_database(str(path)), "default")


async def add(store, id, size=0):
    insert = "INSERT INTO tombstones (id, project, created_at, seq) VALUES (?, ?, 0, 0)"
    await store.write(lambda tx: tx.rows(insert, id, "x" * size))
    return id


async def ids(store):
    return {id for (id,) in await store.rows("SELECT id FROM tombstones")}


@contextmanager
def files_limited_to(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@contextmanager
def pages_limited(store):
    ((pages,),) = store.db.writer.execute("PRAGMA page_count")
    store.db.writer.execute(f"PRAGMA max_page_count={pages + 300}").fetchall()
    yield
    store.db.writer.execute("PRAGMA max_page_count=1000000").fetchall()


@pytest.mark.parametrize("limit", [lambda store: files_limited_to(3_000_000), pages_limited], ids=["commit", "insert"])
async def test_a_full_disk_keeps_exactly_what_was_acknowledged(path, limit):
    store = await opened(path)
    outcomes = []
    with limit(store):
        for group in range(15):
            writes = (add(store, f"{group}-{n}", 90_000) for n in range(4))
            outcomes += await asyncio.gather(*writes, return_exceptions=True)
        acknowledged = {outcome for outcome in outcomes if isinstance(outcome, str)}
        assert await ids(store) == acknowledged
    failures = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    assert acknowledged and failures
    assert all(isinstance(error, Unavailable) and "full" in str(error) for error in failures)
    acknowledged.add(await add(store, "there is room again", 90_000))
    await store.db.close()
    store = await opened(path)
    assert await ids(store) == acknowledged
    assert await store.rows("PRAGMA integrity_check") == [("ok",)]
    await store.db.close()


async def test_a_locked_file_fails_writes_until_it_is_free(path, monkeypatch):
    store = await opened(path)
    await add(store, "before")
    with closing(apsw.Connection(str(path))) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, pytest.raises(Unavailable, match="holds a lock"):
            patch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.05)
            await add(store, "refused")
        patient = asyncio.ensure_future(add(store, "waited"))
        await asyncio.sleep(0.03)
        assert await ids(store) == {"before"}
        other.execute("ROLLBACK")
        await patient
    assert await ids(store) == {"before", "waited"}
    await store.db.close()


async def test_a_second_server_is_turned_away(path):
    store = await opened(path)
    with pytest.raises(ConfigError, match="Another Scrubjay process"):
        await opened(path)
    await store.db.close()


async def test_a_damaged_page_is_named_when_it_is_read(path):
    store = await opened(path)
    await add(store, "a")
    ((page,),) = await store.rows("SELECT rootpage FROM sqlite_schema WHERE name = 'tombstones'")
    ((size,),) = await store.rows("PRAGMA page_size")
    await store.db.close()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    store = await opened(path)
    for attempt in (ids(store), add(store, "b")):
        with pytest.raises(Unavailable, match="damaged; restore a backup"):
            await attempt
    await store.db.close()


async def junk(path):
    path.write_bytes(b"my notes\n" * 1000)
    return "not a Scrubjay store"


async def cut_short(path):
    await (await opened(path)).db.close()
    path.write_bytes(path.read_bytes()[:9000])
    return "damaged"


async def foreign(path):
    with closing(apsw.Connection(str(path))) as other:
        other.execute("CREATE TABLE recipes (name)")
    return "another program"


async def newer_after_a_crash(path):
    store = await opened(live := path.with_name("live.db"))
    await store.write(lambda tx: tx.rows("INSERT INTO scrubjay_migrations VALUES ('9999_future.sql')"))
    for suffix in ("", "-wal"):
        shutil.copy(f"{live}{suffix}", f"{path}{suffix}")
    await store.db.close()
    return "newer Scrubjay"


@pytest.mark.parametrize("make", [junk, cut_short, foreign, newer_after_a_crash])
async def test_a_file_that_cannot_be_used_is_refused_untouched(path, make):
    cause = await make(path)
    before = {file: file.read_bytes() for file in (path, path.with_name("store.db-wal")) if file.exists()}
    for _ in range(2):
        with pytest.raises(ConfigError, match=cause):
            await opened(path)
    assert {file: file.read_bytes() for file in before} == before


async def test_a_folder_is_refused(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(ConfigError, match="folder"):
        await opened(tmp_path / "folder")
