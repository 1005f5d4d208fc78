"""A table of records: each row is one record as JSON, beside the columns that queries filter on."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from scrubjay.domain.errors import NotFound
from scrubjay.domain.records import Record, micros
from scrubjay.store.cache import Topic
from scrubjay.store.paging import Page, Where, page_rows, read
from scrubjay.store.sql import BATCH_ROWS, IN_PROJECT, Row, Sql, Store, Tx, batches, cached, marks

R = TypeVar("R", bound=Record)

_INSERT_TOMBSTONE = "INSERT INTO tombstones (id, project, created_at, seq) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"

_encode = msgspec.json.Encoder().encode


class Table(Generic[R]):
    """Every query is confined to the `Sql`'s project.

    The schema is `{record}` plus `columns`. If there are `secrets`, those fields are taken out of the JSON and kept,
    encrypted, in a further column `sealed`. Columns that are `fixed` are left out of updates, and so their indexes too.
    """

    def __init__(
        self,
        name: str,
        record: type[R],
        noun: str,
        columns: Mapping[str, Callable[[R], Any]] | None = None,
        secrets: Sequence[str] = (),
        fixed: Mapping[str, Callable[[R], Any]] | None = None,
    ) -> None:
        self.name, self.noun, self._secrets = name, noun, secrets
        self._decode = msgspec.json.Decoder(record).decode
        fixed, columns = fixed or {}, columns or {}
        self._all, self._changing = [*fixed.values(), *columns.values()], [*columns.values()]
        self.stored = f"{name}.data, {name}.sealed" if secrets else f"{name}.data"  # what `load` reads
        written = [*fixed, *columns, "data", *(["sealed"] if secrets else [])]
        self._insert = f"INSERT INTO {name} (id, project, created_at, {', '.join(written)}) "
        self._insert += f"VALUES (?, ?, ?, {marks(written)})"
        changing = ", ".join(f"{column} = ?" for column in written[len(fixed) :])
        self._update = f"UPDATE {name} SET {changing} WHERE id = ? AND {IN_PROJECT}"
        self._get = f"SELECT {self.stored} FROM {name} WHERE id = ? AND {IN_PROJECT}"

    def load(self, sql: Sql, row: Row) -> R:
        record = self._decode(row[0])
        if self._secrets and row[1]:
            return replace(record, **msgspec.json.decode(sql.vault.unseal(row[1])))
        return record

    def _values(self, sql: Sql, record: R, getters: Sequence[Callable[[R], Any]]) -> list[Any]:
        values = [get(record) for get in getters]
        if not self._secrets:
            return [*values, _encode(record).decode()]
        held = {name: secret for name in self._secrets if (secret := getattr(record, name))}
        blanked = replace(record, **{name: type(secret)() for name, secret in held.items()})
        return [*values, _encode(blanked).decode(), sql.vault.seal(_encode(held)) if held else None]

    def _row(self, tx: Tx, record: R) -> Row:
        return record.id, tx.project, micros(record.created_at), *self._values(tx, record, self._all)

    def missing(self, id: str) -> NotFound:
        return NotFound(f"{self.noun} {id} not found.")

    async def find(self, sql: Sql, id: str) -> R | None:
        rows = await sql.rows(self._get, id, sql.project)
        return self.load(sql, rows[0]) if rows else None

    async def get(self, sql: Sql, id: str) -> R:
        if rows := await sql.rows(self._get, id, sql.project):
            return self.load(sql, rows[0])
        raise self.missing(id)

    async def get_cached(self, sql: Sql, topic: Topic, id: str) -> R:
        """Like `get`, for a table whose rows `topic` watches by id."""
        if records := await cached(sql, topic, id, self.load, self._get, id, sql.project):
            return records[0]
        raise self.missing(id)

    async def lock(self, tx: Tx, id: str) -> R:
        """Like `get`, and nobody else can change the row until the transaction ends."""
        if record := await self.lock_if_exists(tx, id):
            return record
        raise self.missing(id)

    async def lock_if_exists(self, tx: Tx, id: str) -> R | None:
        rows = await tx.rows(self._get + tx.for_update, id, tx.project)
        return self.load(tx, rows[0]) if rows else None

    async def all(self, sql: Sql) -> list[R]:
        return await self.select(sql)

    async def named(self, sql: Sql, name: str) -> R | None:
        """The oldest record of that name, in a table with a `name` column."""
        return await self.first(sql, "name = ?", name)

    async def select(self, sql: Sql, where: str = "1 = 1", *args: Any, tail: str = "ORDER BY seq") -> list[R]:
        query = f"SELECT {self.stored} FROM {self.name} WHERE ({where}) AND {IN_PROJECT} {tail}"
        return [self.load(sql, row) for row in await sql.rows(query, *args, sql.project)]

    async def scan(self, sql: Sql, where: str, *args: Any, order: str = "seq") -> list[R]:
        """Like `select`, for a query that may read the whole table. Outside a transaction it leaves the event loop."""
        query = f"SELECT {self.stored} FROM {self.name} WHERE ({where}) AND {IN_PROJECT} ORDER BY {order}"
        rows = await read(sql, query, *args, sql.project, slow=True)
        if len(rows) > BATCH_ROWS and isinstance(sql, Store):
            return await asyncio.to_thread(lambda: [self.load(sql, row) for row in rows])
        return [self.load(sql, row) for row in rows]

    async def first(self, sql: Sql, where: str, *args: Any, order: str = "seq") -> R | None:
        found = await self.select(sql, where, *args, tail=f"ORDER BY {order} LIMIT 1")
        return found[0] if found else None

    async def by_ids(self, sql: Sql, ids: Iterable[str]) -> dict[str, R]:
        found: dict[str, R] = {}
        for some in batches(list(ids)):
            found |= {record.id: record for record in await self.select(sql, f"id IN ({marks(some)})", *some, tail="")}
        return found

    async def page(self, sql: Sql, page: Page, where: Where | None = None, sort: str = "created_at") -> list[R]:
        rows = await page_rows(sql, self.name, self.stored, page, where or Where(), sort)
        return [self.load(sql, row) for row in rows]

    async def count(self, sql: Sql, where: Where | None = None) -> int:
        where = where or Where()
        query = f"SELECT count(*) FROM {self.name} WHERE {where} AND project = ?"
        return int((await read(sql, query, *where.args, sql.project, slow=True))[0][0])

    async def insert(self, tx: Tx, record: R) -> int:
        """Returns the row's `seq`."""
        return await tx.insert(self._insert, *self._row(tx, record))

    async def insert_if_absent(self, tx: Tx, record: R) -> None:
        await tx.rows(f"{self._insert} ON CONFLICT DO NOTHING", *self._row(tx, record))

    def insert_later(self, tx: Tx, record: R) -> None:
        tx.later(self._insert, *self._row(tx, record))

    def update_later(self, tx: Tx, record: R) -> None:
        tx.later(self._update, *self._values(tx, record, self._changing), record.id, tx.project)

    async def insert_many(self, tx: Tx, records: Iterable[R]) -> None:
        await tx.many(self._insert, [self._row(tx, record) for record in records])

    async def update(self, tx: Tx, record: R, only_if: str = "", *args: Any) -> bool:
        """Whether the row was there, and met the `only_if` condition."""
        query = f"{self._update} AND ({only_if})" if only_if else self._update
        return await tx.change(query, *self._values(tx, record, self._changing), record.id, tx.project, *args)

    async def upsert(self, tx: Tx, record: R) -> None:
        if not await self.update(tx, record):
            await self.insert(tx, record)

    async def delete(self, tx: Tx, id: str) -> None:
        query = f"DELETE FROM {self.name} WHERE id = ? AND {IN_PROJECT} RETURNING created_at, seq"
        if not (rows := await tx.rows(query, id, tx.project)):
            raise self.missing(id)
        await tx.rows(_INSERT_TOMBSTONE, id, tx.project, *rows[0])
