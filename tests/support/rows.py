"""Reads a running server's whole store from outside, on either database."""

import asyncio
from contextlib import closing

import apsw
import pytest


def all_rows(address):
    """Each table's rows, as dicts."""
    if address == ":memory:":
        pytest.skip("a store in memory can't be read from outside")
    return asyncio.run(_from_postgres(address)) if "://" in address else _from_sqlite(address)


def _from_sqlite(path):
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        db.set_busy_timeout(10_000)
        tables = db.execute("SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        names = [name for (name,) in tables]
        db.row_trace = lambda cursor, row: dict(zip([name for name, _ in cursor.get_description()], row, strict=True))
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names}


async def _from_postgres(url):
    import asyncpg

    db = await asyncpg.connect(url)
    try:
        tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {name: [dict(row) for row in await db.fetch(f"SELECT * FROM {name}")] for (name,) in tables}
    finally:
        await db.close()
