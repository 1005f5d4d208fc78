"""Moves a SQLite store into an empty PostgreSQL database.

Tables and columns are read from the two schemas, so a new migration needs no change here. Whatever only one of the
databases has, such as a full-text index, is derived from the rest and is not copied.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import islice

from scrubjay.domain.errors import Invalid, Unavailable
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store.backends.sqlite import SqliteDatabase
from scrubjay.store.sql import Database, Row, Store, Tx, marks, value

_NOT_COPIED = ("scrubjay_migrations", "nodes", "search_vectors")  # the first server embeds everything again

_TARGET_COLUMNS = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND is_generated = 'NEVER'
"""


@dataclass(frozen=True)
class _Table:
    name: str
    columns: Sequence[str]

    @property
    def listed(self) -> str:
        return ", ".join(f'"{column}"' for column in self.columns)

    @property
    def batch(self) -> int:
        """How many rows to hold at once. A row of `attachment_contents` is a whole file."""
        return 4 if self.name == "attachment_contents" else 500

    @property
    def select(self) -> str:
        return f"SELECT {self.listed} FROM {self.name}"


async def copy_store(source: SqliteDatabase, target: Database) -> dict[str, int]:
    """Returns each table's number of rows. One transaction writes them all, reads them back and compares them."""

    async def copy(tx: Tx) -> dict[str, int]:
        tables = await _shared_tables(Store(source, DEFAULT_PROJECT), tx)
        await tx.script("SET LOCAL idle_in_transaction_session_timeout = 0")
        await tx.script(f"LOCK {', '.join(table.name for table in tables)} IN EXCLUSIVE MODE")
        for table in tables:
            if await tx.rows(f"SELECT 1 FROM {table.name} LIMIT 1"):
                raise Invalid(f"The target already has {table.name}. Copy into a database that no server has used.")
        # What a trigger would add is among the rows to be copied already.
        await tx.script("".join(f"ALTER TABLE {table.name} DISABLE TRIGGER USER;" for table in tables))
        await tx.script("SET CONSTRAINTS ALL DEFERRED")  # a row may refer to a later one of its own table
        written = {table.name: await _write(source, tx, table) for table in tables}
        await tx.script("SET CONSTRAINTS ALL IMMEDIATE")
        await tx.script("".join(f"ALTER TABLE {table.name} ENABLE TRIGGER USER;" for table in tables))
        for table in tables:
            if await _read_back(tx, table) != written[table.name]:
                raise Unavailable(f"The copy of {table.name} differs from the original, so nothing was copied.")
        await _continue_sequences(Store(source, DEFAULT_PROJECT), tx, tables)
        await tx.script(f"ANALYZE {', '.join(written)}")
        return {name: count for name, (count, _) in written.items()}

    return await target.write(DEFAULT_PROJECT, copy)


async def _shared_tables(source: Store, target: Tx) -> list[_Table]:
    """Each table comes after those that it refers to."""
    wanted = set(await target.rows(_TARGET_COLUMNS))
    tables, parents = {}, {}
    for name in sorted({name for name, _ in wanted}.difference(_NOT_COPIED)):
        held = await source.rows("SELECT name FROM pragma_table_info(?)", name)
        if columns := [column for (column,) in held if (name, column) in wanted]:
            tables[name] = _Table(name, columns)
            references = await source.rows('SELECT "table" FROM pragma_foreign_key_list(?)', name)
            parents[name] = {parent for (parent,) in references} - {name}
    return [tables[name] for name in TopologicalSorter(parents).static_order() if name in tables]


def _digest(rows: Iterable[Row]) -> int:
    """Digests add up, so the order of the rows doesn't matter."""
    return sum(int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=16).digest()) for row in rows)


async def _write(source: SqliteDatabase, tx: Tx, table: _Table) -> tuple[int, int]:
    count = digest = 0
    unread = source.scan(table.select)
    while rows := list(islice(unread, table.batch)):
        await tx.many(f"INSERT INTO {table.name} ({table.listed}) VALUES ({marks(table.columns)})", rows)
        count, digest = count + len(rows), digest + _digest(rows)
    return count, digest


async def _read_back(tx: Tx, table: _Table) -> tuple[int, int]:
    count = digest = 0
    await tx.script(f"DECLARE copied_{table.name} CURSOR FOR {table.select}")
    while rows := await tx.rows(f"FETCH {table.batch} FROM copied_{table.name}"):
        count, digest = count + len(rows), digest + _digest(rows)
    await tx.script(f"CLOSE copied_{table.name}")
    return count, digest


async def _continue_sequences(source: Store, tx: Tx, tables: Sequence[_Table]) -> None:
    """From the highest number ever given out, as cursors may still name rows that were deleted."""
    for table in tables:
        if highest := await value(source, "SELECT seq FROM sqlite_sequence WHERE name = ?", table.name):
            query = "SELECT setval(pg_get_serial_sequence(?, name), ?) FROM unnest(CAST(? AS TEXT[])) name"
            await tx.rows(query, table.name, highest, table.columns)
