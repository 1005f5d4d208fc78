"""The interfaces through which queries run on either database.

Queries are written once, with `?` (or `?1`, `?2`) placeholders. Booleans are 0 and 1, and times are microseconds.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, Literal, Protocol, TypeVar, cast

from scrubjay.domain.errors import Conflict, Unavailable
from scrubjay.store.cache import Cache, Topic
from scrubjay.store.changes.feed import ChangeFeed
from scrubjay.store.vault import Vault

log = logging.getLogger(__name__)

T = TypeVar("T")
Row = Sequence[Any]
Query = tuple[str, tuple[Any, ...]]  # with its arguments
Dialect = Literal["sqlite", "postgres"]

BATCH_ROWS = 1000

# The test for the caller's project, beside a condition that has a better index. Written like this it can't use one of
# its own, which both planners would otherwise pick for a new table or project, and then walk the project's every row.
IN_PROJECT = "project || '' = ?"


class Duplicate(Conflict):
    """A unique index refused the write."""


class Dangling(Conflict):
    """A foreign key refused the write: what the row points to is gone."""


class Unconfirmed(Unavailable):
    """The connection broke during the commit, so the write may or may not be on disk. Its callbacks didn't run."""


class Sql(Protocol):
    """Runs queries on behalf of one project."""

    @property
    def project(self) -> str: ...

    @property
    def dialect(self) -> Dialect: ...

    @property
    def vault(self) -> Vault: ...

    @property
    def cache(self) -> Cache: ...

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        """Runs one statement, of any kind."""


class Tx(Sql, Protocol):
    """A transaction, at READ COMMITTED or stronger: lock a row before you change it from what you read."""

    @property
    def for_update(self) -> str:
        """The suffix with which a SELECT locks its rows. Empty on SQLite, which has one writer."""

    async def insert(self, query: str, *args: Any) -> int:
        """Inserts one row, and returns its `seq`."""

    async def change(self, query: str, *args: Any) -> bool:
        """Runs an INSERT, UPDATE or DELETE, and returns whether it wrote or deleted any row."""

    def later(self, query: str, *args: Any) -> None:
        """A write that may wait for the next statement, to share a round trip with its neighbours.

        It must not depend on, or touch a row of, the `later` writes next to it. Its error may be raised by that next
        statement.
        """

    async def many(self, query: str, rows: Iterable[Row]) -> None: ...

    async def script(self, statements: str) -> None:
        """Runs several statements that take no arguments."""

    def savepoint(self) -> AbstractAsyncContextManager[None]:
        """Undoes the block's writes, notices and callbacks if it raises.

        On PostgreSQL this is the only way for a transaction to go on after a failed statement.
        """

    def notify(self, topic: str, payload: str = "") -> None:
        """Tells the topic's listeners on every node, this one included, once the commit is on disk."""

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Calls back on this node once the commit is on disk."""

    def within(self, project: str) -> "Tx":
        """The same transaction, on behalf of another project."""


class Database(Protocol):
    @property
    def dialect(self) -> Dialect: ...

    @property
    def vault(self) -> Vault: ...

    @property
    def cache(self) -> Cache: ...

    @property
    def changes(self) -> ChangeFeed: ...

    async def read(self, query: str, args: Sequence[Any], *, slow: bool = False) -> Sequence[Row]:
        """Reads committed data. A `slow` query is kept off the event loop."""

    async def write(self, project: str, work: Callable[[Tx], Awaitable[T]]) -> T:
        """Runs `work` in a transaction and returns when that is on disk, or raises with nothing written.

        `work` may await nothing but its `Tx`, and may be run more than once. Cancelling the caller doesn't stop it.
        The one error after which something may have been written is `Unconfirmed`.
        """

    async def wipe(self) -> bool:
        """Removes what was deleted or overwritten from the database's files, and returns whether it could.

        A `write` that deletes a record or changes secrets does this by itself before it returns.
        """

    def listen(self, topic: str, listener: Callable[[str], object]) -> None:
        """Notices only save waiting: one can be lost, so a listener also looks for work now and then."""

    async def close(self) -> None: ...


class SharedDatabase(Database, Protocol):
    """One that is reached over a network, by any number of nodes."""

    async def read_many(self, queries: Sequence[Query]) -> Sequence[Sequence[Row]]:
        """The rows of several SELECTs, in one round trip."""

    async def read_with(self, settings: str, query: str, args: Sequence[Any]) -> Sequence[Row]:
        """A slow read that follows some `SET LOCAL` statements."""

    def publish(self, topic: str, payload: str) -> None:
        """Tells the topic's listeners on every node, this one included."""

    async def maintain(self, lock: int, statements: Sequence[str]) -> bool:
        """Runs statements outside any transaction, however long they take. False if another node holds the lock."""


class Store:
    """One project's view of a database. It reads like a `Sql`, and writes in transactions."""

    __slots__ = ("db", "dialect", "project", "vault")

    def __init__(self, db: Database, project: str) -> None:
        self.db, self.project, self.dialect, self.vault = db, project, db.dialect, db.vault

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        return await self.db.read(query, args)

    async def slow_rows(self, query: str, *args: Any) -> Sequence[Row]:
        return await self.db.read(query, args, slow=True)

    @property
    def cache(self) -> Cache:
        return self.db.cache

    @property
    def shared(self) -> SharedDatabase | None:
        return cast(SharedDatabase, self.db) if self.dialect == "postgres" else None

    def write(self, work: Callable[[Tx], Awaitable[T]]) -> Awaitable[T]:
        return self.db.write(self.project, work)

    def within(self, project: str) -> "Store":
        return self if project == self.project else Store(self.db, project)


def call_back(callbacks: list[Callable[[], object]]) -> None:
    """Runs a commit's callbacks, and drops them: they refer to the transaction, which would make a cycle."""
    for callback in callbacks:
        try:
            callback()
        except Exception:
            log.exception("A callback failed after its commit")
    callbacks.clear()


async def value(sql: Sql, query: str, *args: Any) -> Any:
    """The first column of the first row, or None."""
    rows = await sql.rows(query, *args)
    return rows[0][0] if rows else None


async def cached(
    sql: Sql, topic: Topic, owner: str, load: Callable[[Sql, Row], T], query: str, *args: Any
) -> tuple[T, ...]:
    """The query's rows, loaded. It may read only what `topic` watches. Callers share them, and must change none."""
    if (held := sql.cache.get(topic, owner)) is None or held[0] != (query, args):
        rows = await sql.rows(query, *args)
        held = (query, args), tuple([load(sql, row) for row in rows])
        sql.cache.put(topic, owner, held, sum([len(text) for row in rows for text in row if isinstance(text, str)]))
    loaded: tuple[T, ...] = held[1]
    return loaded


@contextmanager
def unique(message: str) -> Iterator[None]:
    """Turns a unique index's refusal into a Conflict that a user can read."""
    try:
        yield
    except Duplicate:
        raise Conflict(message) from None


def marks(values: Sequence[object]) -> str:
    """Placeholders for `IN (...)`. With no values the test matches nothing."""
    return ",".join("?" * len(values)) or "NULL"


def in_batch(sql: Sql, query: str) -> str:
    """An `IN` test of the few rows that a query gives.

    PostgreSQL plans a plain `IN` as a join. When its statistics are behind, as after an import, the join may read the
    whole table for each batch, or run the query again for each row.
    """
    return f"= ANY(ARRAY({query}))" if sql.dialect == "postgres" else f"IN ({query})"


def batches(values: Sequence[T], size: int = BATCH_ROWS) -> Iterator[Sequence[T]]:
    """Slices that are short enough for one `IN (...)`: both databases limit a statement's arguments."""
    return (values[start : start + size] for start in range(0, len(values), size))


def containing(text: str) -> str:
    """The pattern for `lower(column) LIKE lower(?) ESCAPE '\\'` that finds `text` as it is."""
    return "%" + text.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_") + "%"
