"""The index of a large partition's vectors on PostgreSQL."""

import asyncio

import pytest

from benchmarks.postgres_vectors import Space, fill, search
from scrubjay.domain.search import Filter
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.connect import open_database
from scrubjay.store.migrate import migrate
from scrubjay.store.search import nearest, vectors
from scrubjay.store.sql import Store, value
from tests.support.postgres import migrated_url
from tests.support.waiting import until

VALID = "SELECT indisvalid FROM pg_index WHERE CAST(CAST(indexrelid AS regclass) AS TEXT) LIKE 'search_graph%'"


async def test_an_index_is_built_beside_writes_is_used_and_goes_with_its_vectors(monkeypatch):
    monkeypatch.setattr(nearest, "INDEXED_FROM", 1000)
    store, space = Store(await open_database(migrated_url()), "default"), Space(384)
    if not (await vectors.prepare(store) and await store.rows(nearest._HAS_GRAPHS)):
        pytest.skip("needs pgvector 0.8")
    large = await fill(store, space, 1200)

    async def interrupt_a_build(tx):
        await tx.script("SET LOCAL idle_in_transaction_session_timeout = 0; LOCK search_vectors IN ROW EXCLUSIVE MODE")
        building = asyncio.create_task(nearest.update_indexes(store.db))  # it waits for this transaction
        await until(lambda: store.rows(VALID))
        small = await fill(store, space, 50)
        assert (await search(store.db, large, space.draw(3)))[1] > 0.95
        building.cancel()
        await asyncio.wait([building])
        return small

    small = await store.write(interrupt_a_build)
    assert await store.rows(VALID) == [(False,)]

    async def rebuilt():
        await nearest.update_indexes(store.db)
        return await store.rows(VALID) == [(True,)]

    await until(rebuilt)
    assert (await search(store.db, small, space.draw(3)))[1:] == (1, 1)
    assert (await search(store.db, large, space.draw(3), tagged=True))[1] > 0.95
    assert await nearest.nearest(store.db, [large[0]], bytes([1] * 384), Filter(tags=("none",)), 10) == {}
    monkeypatch.delattr(nearest, "_scan")
    assert (await search(store.db, large, space.draw(12)))[1] > 0.95
    await until(lambda: value(store, "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname ~ 'search_graph'"))

    await store.write(lambda tx: ARCHIVES.delete(tx, large[0].owner))
    assert await value(store, "SELECT count(*) FROM search_vectors") == 50
    await nearest.update_indexes(store.db)
    assert await store.rows(VALID) == []
    await store.db.close()


async def test_the_upgrade_gives_stored_vectors_their_sign_bits():
    store, space = Store(await open_database(migrated_url()), "default"), Space(384)
    if not await vectors.prepare(store):
        pytest.skip("needs pgvector")
    filled, everything = await fill(store, space, 20), "SELECT * FROM search_vectors ORDER BY entry_seq"
    before = await store.rows(everything)
    earlier_format = (
        "ALTER TABLE search_vectors DROP scope, DROP position, DROP signs;"
        " DELETE FROM scrubjay_migrations WHERE name LIKE '%vector_signs%'"
    )
    await store.write(lambda tx: tx.script(earlier_format))
    await migrate(store.db)
    assert await store.rows(f"{everything}, chunk") == before
    assert (await search(store.db, filled, space.draw(3)))[1] == 1
    await store.db.close()
