"""Connections to PostgreSQL, and what the driver's errors mean.

asyncpg's own pool nearly doubles a short query's CPU time (145 µs against 80), and a turn makes several. It also
fails a request when the database takes no more connections, where this one waits for one that the node has.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import asyncpg

from scrubjay.domain.errors import Malformed, Unavailable
from scrubjay.store.backends.postgres_address import STATEMENT_SECONDS
from scrubjay.store.backends.postgres_connector import DRIVER_ERRORS, Connection, Connector, PoolerFull
from scrubjay.store.sql import Dangling, Duplicate

T = TypeVar("T")
log = logging.getLogger(__name__)

RECONNECT_SECONDS = 0.2
_FULL_SECONDS = 1.0
_POOLER_FULL_SECONDS = 30.0  # a pooler doesn't say that it is full, so each try costs a request a second


class Disconnected(Unavailable):
    """The connection broke. Another may work."""


class Collided(Unavailable):
    """The transaction lost a deadlock. It can be run again."""


class _Full(Unavailable):
    """The database takes no more connections."""


def translate(error: Exception, connection: Connection) -> Exception:
    """The error as the rest of the program knows it. Closes a connection that can't be trusted any more."""
    state = getattr(error, "sqlstate", None) or ""
    if state == "23503":
        return Dangling("Something that this refers to no longer exists.")
    if state.startswith("23"):
        return Duplicate(error.args[0])  # without the detail, which quotes the row
    if state in ("40001", "40P01"):
        return Collided("The database is too busy with conflicting writes. Try again.")
    if state == "22003" or isinstance(error.__cause__, OverflowError):
        return Malformed("A number is too large to store.")
    if state in ("22021", "22P05") or isinstance(error.__cause__, UnicodeError):
        return Malformed("Text can't hold a NUL character or half a surrogate pair.")
    if state == "54000":
        return Malformed("A name, tag, label or key is too long for the database to index.")
    if state in ("57014", "55P03"):
        return Unavailable(f"The database didn't answer within {STATEMENT_SECONDS} s.")
    if state == "42501":
        return Unavailable(f"The database's user lacks a right: {error.args[0]}.")
    if state.startswith(("3F", "53", "58", "XX")):
        return Unavailable(f"The database can't be used: {error.args[0]}.")
    if state == "25006":  # after a failover, a new connection may reach the new primary
        connection.terminate()
        return Disconnected("The database is read-only.")
    if state.startswith(("08", "57", "25P03")) or isinstance(error, OSError) or connection.is_closed():
        connection.terminate()
        if isinstance(error, TimeoutError):
            return Unavailable(f"The database didn't answer within {STATEMENT_SECONDS} s.")
        return Disconnected("The connection to the database was lost.")
    return error


class Pool:
    """Keeps idle connections for reuse. Its callers bound how many are out at once."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._idle: list[Connection] = []
        self._lent = 0
        self._returned = asyncio.Event()
        self._failed_at: float | None = None
        self._full_until = 0.0
        self._ever_connected = False
        self._closed = False

    async def connect(self, *, session: bool = False) -> Connection:
        """A new connection, which the caller closes. With `session`, it can keep state between transactions."""
        if self._closed:
            raise Unavailable("The database is closed.")
        # Without the pause, every waiting request would sit out a connection time-out of its own, one after another.
        if self._failed_at is not None and time.monotonic() - self._failed_at < RECONNECT_SECONDS:
            raise Unavailable("The database can't be reached.")
        try:
            connection = await self._connector.open(
                session=session, pooler_timeout=_FULL_SECONDS if self._lent else None
            )
        except (asyncpg.TooManyConnectionsError, PoolerFull) as error:
            if not self._full_until and self._ever_connected:
                log.warning("Making do with fewer connections than pool_size: %s", error)
            pause = _POOLER_FULL_SECONDS if isinstance(error, PoolerFull) else _FULL_SECONDS
            self._full_until = time.monotonic() + pause
            raise _Full("The database has no connection to spare.") from error
        except DRIVER_ERRORS as error:
            if self._failed_at is None and self._ever_connected:
                log.error("The database can't be reached: %s", str(error) or "timed out")
            self._failed_at = time.monotonic()
            raise Unavailable("The database can't be reached.") from error
        if self._failed_at is not None:
            log.warning("The database is back")
        self._failed_at, self._ever_connected = None, True
        return connection

    async def run(self, use: Callable[[Connection], Awaitable[T]]) -> T:
        """Lends a connection. If it turns out to be broken, `use` is run once more, on a new one."""
        try:
            return await self._lend(await self._take(), use)
        except Disconnected:
            return await self._lend(await self.connect(), use)

    async def _take(self) -> Connection:
        """If the database takes no more connections, waits for one of those that this node has."""
        while True:
            while self._idle:
                if not (connection := self._idle.pop()).is_closed():
                    return connection
            if self._lent and time.monotonic() < self._full_until:
                await self._returned.wait()
                continue
            try:
                return await self.connect()
            except _Full:
                if not (self._lent or self._idle):
                    raise

    async def _lend(self, connection: Connection, use: Callable[[Connection], Awaitable[T]]) -> T:
        self._lent += 1
        try:
            return await use(connection)
        except asyncio.CancelledError:
            connection.terminate()  # the driver's request to cancel could otherwise hit the next user's statement
            raise
        except Unavailable:
            if connection.is_closed():  # the others are likely to be dead too, and each could take long to say so
                self._drop_idle()
            raise
        finally:
            if self._closed or connection.is_closed() or connection.is_in_transaction():
                connection.terminate()
            else:
                self._idle.append(connection)
            self._lent -= 1
            self._returned.set()
            self._returned.clear()

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
