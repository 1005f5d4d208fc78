"""The PostgreSQL database, which any number of nodes share."""

import asyncio
import logging
import os
import random
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from scrubjay.domain.errors import ConfigError, Unavailable
from scrubjay.store.ahead import Optimistic, queries_of
from scrubjay.store.backends import postgres_address
from scrubjay.store.backends.postgres_connector import DRIVER_ERRORS, Connection, Connector, PoolerFull
from scrubjay.store.backends.postgres_notices import CONNECTED, Notices
from scrubjay.store.backends.postgres_pool import Collided, Pool
from scrubjay.store.backends.postgres_statements import execute, fetch, fetch_many
from scrubjay.store.backends.postgres_transactions import OptimisticTransaction, Outdated, Transaction
from scrubjay.store.cache import NO_CACHE
from scrubjay.store.changes.feed import ChangeFeed
from scrubjay.store.sql import Dialect, Query, Row, Store, Tx, call_back
from scrubjay.store.vault import Vault

T = TypeVar("T")
log = logging.getLogger(__name__)

OLDEST_VERSION = 15
_ATTEMPTS = 6
_CHANGES = "changes"
_UPKEEP_SECONDS = 24 * 3600


class PostgresDatabase:
    dialect: Dialect = "postgres"
    cache = NO_CACHE

    def __init__(self, url: str, vault: Vault) -> None:
        self._address = postgres_address.parse(url, os.environ)
        self._connector, size = Connector(self._address), self._address.pool_size
        self.vault = vault
        self._pool = Pool(self._connector)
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
            if not await self._connector.has_sessions():
                raise ConfigError(
                    "This is a pooler in transaction mode, which loses the notices between nodes. "
                    "Add direct=HOST:PORT to the URL, with the address of the database or of a pooler in session mode."
                )
            await self.notices.start()
        except ssl.SSLCertVerificationError as error:
            why = " channel_binding=require has it checked." if self._address.binds_channel else ""
            raise ConfigError(
                f"The server's certificate was refused: {error.verify_message.rstrip('.')}.{why} "
                "Name its authority's file with sslrootcert=FILE, and the host as the certificate does."
            ) from error
        except (*DRIVER_ERRORS, PoolerFull, Unavailable) as error:
            cause = error.__cause__ if isinstance(error, Unavailable) else error
            raise ConfigError(f"Can't connect: {str(cause) or 'timed out'}.") from error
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
        if slow and self._address.direct_urls:  # only a transaction has our settings there
            return await self.read_with("", query, args)
        async with self._slow_readers if slow else self._readers:
            return await self._pool.run(partial(fetch, query, args))

    async def read_many(self, queries: Sequence[Query]) -> Sequence[Sequence[Row]]:
        async with self._readers:
            return await self._pool.run(partial(fetch_many, queries))

    async def read_with(self, settings: str, query: str, args: Sequence[Any]) -> Sequence[Row]:
        async def read(connection: Connection) -> Sequence[Row]:
            await execute(connection, f"{self._connector.begin}; {settings}")
            rows = await fetch(query, args, connection)
            await execute(connection, "COMMIT")
            return rows

        async with self._slow_readers:
            return await self._pool.run(read)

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
        begin = self._connector.begin
        transact = partial(self._transact, partial(Transaction, self, project, begin=begin), work)
        async with self._writers:
            if isinstance(work, Optimistic):
                reads = await queries_of(Store(self, project), work.reads)
                new = partial(OptimisticTransaction, self, project, begin=begin, id=work.conversation_id, reads=reads)
                with suppress(Outdated, Collided):
                    return cast(T, await self._pool.run(partial(self._transact, new, work)))
            for attempt in range(1, _ATTEMPTS):
                try:
                    return cast(T, await self._pool.run(transact))
                except Collided as error:
                    log.info("Running a transaction again: %s", error.__cause__)
                    await asyncio.sleep(random.uniform(0, 0.01 * 2**attempt))
            return cast(T, await self._pool.run(transact))

    async def _transact(
        self, new: Callable[[Connection], Transaction], work: Callable[[Tx], Awaitable[Any]], connection: Connection
    ) -> Any:
        await (tx := new(connection)).start()
        try:
            result = await work(tx)
            await tx.commit()
        except Exception:
            await tx.roll_back()
            raise
        tx.after_commit(partial(self.changes.committed, tx.journal))
        call_back(tx.callbacks)
        return result

    async def maintain(self, lock: int, statements: Sequence[str]) -> bool:
        connection = await self._pool.connect(session=True)
        try:
            if not (await fetch(f"SELECT pg_try_advisory_lock({lock:d})", (), connection))[0][0]:
                return False
            for statement in ("SET statement_timeout = 0", *statements):
                await execute(connection, statement, _UPKEEP_SECONDS)
            return True
        finally:
            with suppress(*DRIVER_ERRORS):
                await connection.close(timeout=2)  # which first cancels a statement that is under way

    async def wipe(self) -> bool:
        return False  # old rows and the write-ahead log are the PostgreSQL server's to recycle

    def publish(self, topic: str, payload: str) -> None:
        self.notices.publish(topic, payload)

    def listen(self, topic: str, listener: Callable[[str], object]) -> None:
        self.notices.listeners[topic].append(listener)

    async def close(self) -> None:
        while self._writing:
            await asyncio.wait(self._writing)
        self.changes.close()
        await self.notices.close()
        self._pool.close()
