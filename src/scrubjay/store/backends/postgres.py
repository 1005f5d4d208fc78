"""The PostgreSQL database, which any number of nodes share."""

import asyncio
import copy
import logging
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl, urlencode

from scrubjay.domain.errors import ConfigError, Unavailable
from scrubjay.store.backends.postgres_notices import CONNECTED, Notices
from scrubjay.store.backends.postgres_pool import DRIVER_ERRORS, Collided, Connection, Disconnected, Pool, translate
from scrubjay.store.cache import NO_CACHE
from scrubjay.store.changes.feed import ChangeFeed
from scrubjay.store.changes.statements import Journal
from scrubjay.store.sql import Dialect, Row, Tx, Unconfirmed, call_back
from scrubjay.store.vault import Vault

T = TypeVar("T")
log = logging.getLogger(__name__)

OLDEST_VERSION = 15
DEFAULT_POOL_SIZE = 12
_ATTEMPTS = 6
_CHANGES = "changes"
_SCRIPT_SECONDS = 24 * 3600

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\?(\d*)""", re.DOTALL)


@lru_cache(maxsize=2048)
def numbered(query: str) -> str:
    """`?` and `?N` as `$N`. As on SQLite, a bare `?` is one more than the highest number before it."""
    highest = 0

    def number(token: re.Match[str]) -> str:
        nonlocal highest
        if token[1] is None:
            return token[0]
        position = int(token[1] or highest + 1)
        highest = max(highest, position)
        return f"${position}"

    return _TOKEN.sub(number, query)


@lru_cache(maxsize=256)
def _together(writes: tuple[str, ...]) -> str:
    """Writes with bare `?` placeholders, as one statement."""
    others = ", ".join(f"w{n} AS ({write})" for n, write in enumerate(writes[:-1]))
    return f"WITH {others} {writes[-1]}" if others else writes[-1]


async def _fetch(query: str, args: Sequence[Any], connection: Connection) -> Sequence[Row]:
    try:
        # A driver's Record is a sequence, but doesn't behave as a tuple does when it is encoded or tested with `in`.
        return [tuple(row) for row in await connection.fetch(numbered(query), *args)]
    except DRIVER_ERRORS as error:
        raise translate(error, connection) from error


async def _execute(connection: Connection, statements: str, timeout: float | None = None) -> str:
    try:
        return await connection.execute(statements, timeout=timeout)
    except DRIVER_ERRORS as error:
        raise translate(error, connection) from error


class _Transaction:
    dialect: Dialect = "postgres"
    cache = NO_CACHE
    # The weaker lock lets other transactions add rows that refer to the locked one.
    for_update = " FOR NO KEY UPDATE"

    def __init__(self, db: "PostgresDatabase", connection: Connection, project: str) -> None:
        self._db, self._connection, self.project, self.vault = db, connection, project, db.vault
        self.callbacks: list[Callable[[], object]] = []
        self.journal = Journal()
        self._waiting: list[tuple[str, Sequence[Any]]] = []

    def later(self, query: str, *args: Any) -> None:
        self._waiting.append((query, args))
        self.journal.note(self.project, query, args)

    async def flush(self) -> None:
        if self._waiting:
            writes, self._waiting[:] = list(self._waiting), []
            args = [arg for _, args in writes for arg in args]
            await _fetch(_together(tuple(query for query, _ in writes)), args, self._connection)

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        await self.flush()
        rows = await _fetch(query, args, self._connection)
        if not query.startswith("SELECT") and (rows or "RETURNING" not in query):
            self.journal.note(self.project, query, args)
        return rows

    async def insert(self, query: str, *args: Any) -> int:
        return int((await self.rows(f"{query} RETURNING seq", *args))[0][0])

    async def change(self, query: str, *args: Any) -> bool:
        return bool(await self.rows(f"{query} RETURNING 1", *args))

    async def many(self, query: str, rows: Iterable[Row]) -> None:
        if batch := list(rows):
            self.journal.note(self.project, query)
            await self.flush()
            try:
                await self._connection.executemany(numbered(query), batch)
            except DRIVER_ERRORS as error:
                raise translate(error, self._connection) from error

    async def script(self, statements: str) -> None:
        """Has no time limit, as a migration may rewrite a large table."""
        await self.flush()
        await _execute(self._connection, "SET LOCAL statement_timeout = 0")
        await _execute(self._connection, statements, _SCRIPT_SECONDS)

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        callbacks = len(self.callbacks)
        await self.flush()
        await _execute(self._connection, "SAVEPOINT part")
        try:
            yield
            await self.flush()
        except Exception:
            del self.callbacks[callbacks:], self._waiting[:]
            await _execute(self._connection, "ROLLBACK TO part; RELEASE part")
            raise
        await _execute(self._connection, "RELEASE part")

    def notify(self, topic: str, payload: str = "") -> None:
        self.callbacks.append(partial(self._db.notices.publish, topic, payload))

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    def within(self, project: str) -> Tx:
        other = copy.copy(self)  # which shares both lists and the journal
        other.project = project
        return other


async def _commit(connection: Connection) -> None:
    if connection.is_closed():
        raise Disconnected("The connection to the database was lost.")
    try:
        status = await _execute(connection, "COMMIT")
    except Unavailable as error:
        if connection.is_closed():
            raise Unconfirmed("The connection to the database was lost before it confirmed the write.") from error
        raise
    if status != "COMMIT":
        raise RuntimeError("A transaction went on after a failed statement. Put that statement in a savepoint.")


def _split_pool_size(url: str) -> tuple[str, int]:
    base, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    size = options.pop("pool_size", str(DEFAULT_POOL_SIZE))
    if not size.isdecimal() or int(size) < 3:
        raise ConfigError(f"pool_size must be a whole number, 3 or more, not {size!r}.")
    return f"{base}?{urlencode(options)}" if options else base, int(size)


class PostgresDatabase:
    dialect: Dialect = "postgres"
    cache = NO_CACHE

    def __init__(self, url: str, vault: Vault) -> None:
        url, size = _split_pool_size(url)
        self.vault = vault
        self._pool = Pool(url)
        self.notices = Notices(self._pool)
        self.changes = ChangeFeed(partial(self.notices.publish, _CHANGES))
        self.listen(_CHANGES, self.changes.receive)
        self.listen(CONNECTED, lambda _: self.changes.connected())
        # Separate shares, so that neither searches nor writers waiting for a lock can hold up everything else.
        slow, quick = max(1, size // 6), max(1, size // 4)
        self._slow_readers, self._readers = asyncio.Semaphore(slow), asyncio.Semaphore(quick)
        self._writers = asyncio.Semaphore(size - slow - quick)
        self._writing: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        try:
            await self.notices.start()
        except Unavailable as error:
            raise ConfigError(f"Can't connect: {str(error.__cause__) or 'timed out'}.") from error
        except ValueError as error:
            # The driver's own text may quote a part of the password.
            raise ConfigError("Not a valid URL. Percent-encode any of @ : / ? # in the password.") from error
        ((version, encoding),) = await self.read(
            "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')", ()
        )
        if version < OLDEST_VERSION:
            raise ConfigError(f"Scrubjay needs PostgreSQL {OLDEST_VERSION} or later, and this is {version}.")
        if encoding != "UTF8":
            raise ConfigError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")

    async def read(self, query: str, args: Sequence[Any], *, slow: bool = False) -> Sequence[Row]:
        async with self._slow_readers if slow else self._readers:
            return await self._pool.run(partial(_fetch, query, args))

    async def write(self, project: str, work: Callable[[Tx], Awaitable[T]]) -> T:
        task = asyncio.create_task(self._write(project, work))
        self._writing.add(task)
        task.add_done_callback(self._written)
        return await asyncio.shield(task)

    def _written(self, task: asyncio.Task[Any]) -> None:
        self._writing.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log the refusal of a write whose caller has left

    async def _write(self, project: str, work: Callable[[Tx], Awaitable[T]]) -> T:
        transact = partial(self._transact, project, work)
        async with self._writers:
            for attempt in range(1, _ATTEMPTS):
                try:
                    return cast(T, await self._pool.run(transact))
                except Collided as error:
                    log.info("Running a transaction again: %s", error.__cause__)
                    await asyncio.sleep(random.uniform(0, 0.01 * 2**attempt))
            return cast(T, await self._pool.run(transact))

    async def _transact(self, project: str, work: Callable[[Tx], Awaitable[Any]], connection: Connection) -> Any:
        tx = _Transaction(self, connection, project)
        await _execute(connection, "BEGIN")
        try:
            result = await work(tx)
            await tx.flush()
        except Exception:
            with suppress(Unavailable):
                await _execute(connection, "ROLLBACK")
            raise
        await _commit(connection)
        tx.after_commit(partial(self.changes.committed, tx.journal))
        call_back(tx.callbacks)
        return result

    async def wipe(self) -> bool:
        return False  # old rows and the write-ahead log are the PostgreSQL server's to recycle

    def listen(self, topic: str, listener: Callable[[str], object]) -> None:
        self.notices.listeners[topic].append(listener)

    async def close(self) -> None:
        while self._writing:
            await asyncio.wait(self._writing)
        self.changes.close()
        await self.notices.close()
        self._pool.close()
