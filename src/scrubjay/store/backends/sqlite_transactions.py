"""Runs statements on a SQLite connection, and turns the driver's errors into ours."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import apsw

from scrubjay.domain.errors import Malformed, Unavailable
from scrubjay.store.cache import NO_CACHE
from scrubjay.store.changes.statements import Journal
from scrubjay.store.sql import Dangling, Dialect, Duplicate, Row, Tx
from scrubjay.store.vault import Vault

_TROUBLE: dict[type[Exception], str] = {
    apsw.FullError: "the disk is full",
    apsw.IOError: "the disk failed or is full",
    apsw.BusyError: "another program holds a lock on it",
    apsw.CorruptError: "it is damaged; restore a backup",
    apsw.NotADBError: "it is damaged or is not a Scrubjay store",
    apsw.ReadOnlyError: "it is read-only",
    apsw.CantOpenError: "it can't be opened",
}


def translate(error: Exception) -> Exception:
    if isinstance(error, apsw.ConstraintError):
        dangling = getattr(error, "extendedresult", 0) == apsw.SQLITE_CONSTRAINT_FOREIGNKEY
        return Dangling("Something that this refers to no longer exists.") if dangling else Duplicate(str(error))
    if isinstance(error, OverflowError):
        return Malformed("A number is too large to store.")
    if cause := _TROUBLE.get(type(error)):
        return Unavailable(f"The database file can't be used: {cause}.")
    return error


def execute(connection: apsw.Connection, query: str, args: Sequence[Any] = ()) -> list[Any]:
    try:
        return connection.execute(query, args).fetchall()
    except (apsw.Error, OverflowError) as error:
        raise translate(error) from error


class Transaction:
    dialect: Dialect = "sqlite"
    cache = NO_CACHE
    for_update = ""

    def __init__(
        self,
        writer: apsw.Connection,
        vault: Vault,
        listeners: Mapping[str, Sequence[Callable[[str], object]]],
        project: str,
        callbacks: list[Callable[[], object]],
        journal: Journal,
    ) -> None:
        self._writer, self.vault, self._listeners = writer, vault, listeners
        self.project, self._callbacks, self._journal = project, callbacks, journal

    def _execute(self, query: str, args: Sequence[Any]) -> list[Any]:
        rows = execute(self._writer, query, args)
        if not query.startswith("SELECT") and self._writer.changes():
            self._journal.note(self.project, query, args)
        return rows

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        return self._execute(query, args)

    async def insert(self, query: str, *args: Any) -> int:
        self._execute(query, args)  # RETURNING would cost more than the insert itself
        return self._writer.last_insert_rowid()

    async def change(self, query: str, *args: Any) -> bool:
        self._execute(query, args)
        return self._writer.changes() > 0

    def later(self, query: str, *args: Any) -> None:
        self._execute(query, args)

    async def many(self, query: str, rows: Iterable[Row]) -> None:
        before = self._writer.total_changes()
        try:
            self._writer.executemany(query, rows).fetchall()
        except (apsw.Error, OverflowError) as error:
            raise translate(error) from error
        if self._writer.total_changes() != before:
            self._journal.note(self.project, query)

    async def script(self, statements: str) -> None:
        execute(self._writer, statements)

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        writer, callbacks = self._writer, len(self._callbacks)
        execute(writer, "SAVEPOINT part")
        try:
            yield
        except Exception:
            del self._callbacks[callbacks:]
            if writer.in_transaction:
                execute(writer, "ROLLBACK TO part; RELEASE part")
            raise
        execute(writer, "RELEASE part")

    def notify(self, topic: str, payload: str = "") -> None:
        self._callbacks += [partial(listener, payload) for listener in self._listeners.get(topic, ())]

    def after_commit(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)

    def within(self, project: str) -> Tx:
        return Transaction(self._writer, self.vault, self._listeners, project, self._callbacks, self._journal)
