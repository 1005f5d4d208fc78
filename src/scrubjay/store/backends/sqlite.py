"""The SQLite database: one owner, one writer, and commits that share an fsync.

Statements run on the event loop, where they take microseconds and never fight for the GIL. Only COMMIT, which waits
for the disk, runs in a thread. Whatever is written meanwhile joins the next commit. While the disk is quick and
writers come one at a time, COMMIT skips the thread too, as the hand-over would cost about as much as the wait.
Work that is marked as `Lengthy` runs in that thread whole.
"""

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import apsw

from scrubjay.domain.errors import ConfigError, Unavailable
from scrubjay.store.backends import wipe as wiping
from scrubjay.store.backends.file_lock import FileOwnership
from scrubjay.store.backends.sqlite_transactions import Transaction, execute, translate
from scrubjay.store.cache import MAX_BYTES, NO_CACHE, Cache, Topic, triggers
from scrubjay.store.changes.feed import ChangeFeed
from scrubjay.store.changes.statements import Journal
from scrubjay.store.pacing import Lengthy
from scrubjay.store.sql import Dialect, Row, Tx, call_back
from scrubjay.store.vault import Vault

T = TypeVar("T")

LOCK_WAIT_SECONDS = 5.0
QUICK_COMMIT_SECONDS = 0.002
EDITS_NOTICED_SECONDS = 0.01
# A short log is soon reused, and overwriting syncs faster than appending. But a checkpoint holds up every writer, so
# when there are many it comes less often.
_LOG_PAGES, _BUSY_LOG_PAGES = 2000, 16_000


class _Write:
    def __init__(self, project: str, work: Callable[[Tx], Awaitable[Any]]) -> None:
        self.project, self.work = project, work
        self.done: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.callbacks: list[Callable[[], object]] = []
        self.journal = Journal()
        self.result: Any = None
        self.error: Exception | None = None
        self.deletes = False
        self.wipe: asyncio.Task[bool] | None = None

    def settle(self, failure: Exception | None) -> None:
        error = self.error or failure
        if not error:
            call_back(self.callbacks)
        if self.done.cancelled():
            return
        if error:
            self.done.set_exception(error)
        else:
            self.done.set_result(self.result)


class SqliteDatabase:
    dialect: Dialect = "sqlite"

    def __init__(self, path: Path | None, vault: Vault) -> None:
        """Opens the file, or a database in memory if there is no path."""
        self.path, self.vault, self.cache = path, vault, NO_CACHE
        self.listeners: defaultdict[str, list[Callable[[str], object]]] = defaultdict(list)
        self.changes = ChangeFeed()
        self._waiting: list[_Write] = []
        self._committing: asyncio.Task[None] | None = None
        self._writing = False  # the writer is inside a transaction, or a wipe has it
        self._writer_lock = asyncio.Lock()
        self._deleted = False  # by the work that is being applied
        self._stale: set[tuple[Topic, str | None]] | None = None  # in the cache, by work in a thread
        self._wiper = wiping.Wiper(self._empty_log)
        self._commit_seconds = 0.0  # a running mean, like the next
        self._group_size = 1.0
        self._data_version, self._looked_at = 0, 0.0
        self._committer = ThreadPoolExecutor(1, "sqlite-commit")
        self._scanner = ThreadPoolExecutor(1, "sqlite-scan")
        self._ownership = FileOwnership(path) if path else None
        try:
            if path:
                os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
            self.writer = self._connect()
            # A store that we go on to refuse must stay as it is, log and all.
            self.writer.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            self._reader = self._connect() if path else self.writer
            self._slow_reader = self._connect() if path else self.writer
        except (Unavailable, OSError) as error:
            if self._ownership:
                self._ownership.release()
            raise ConfigError(f"{path}: {error}") from error

    def _connect(self) -> apsw.Connection:
        try:
            connection = apsw.Connection(str(self.path or ":memory:"), statementcachesize=400)
        except apsw.Error as error:
            raise translate(error) from error
        # secure_delete: what the user erases must not linger in free pages.
        execute(connection, "PRAGMA secure_delete=ON")
        execute(connection, "PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA cache_size=-8000")
        return connection

    def start_log(self) -> None:
        """Switches to write-ahead logging. This writes to the file, so it comes after the check of its version."""
        # A commit changes a few bytes in each of some thirty pages and writes them whole, so small pages commit faster.
        execute(self.writer, "PRAGMA page_size=2048; PRAGMA journal_mode=WAL")
        execute(self.writer, "PRAGMA journal_size_limit=67108864; PRAGMA temp_store=MEMORY")
        self.writer.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)

    def vacuum(self) -> None:
        """Rewrites the file, so that its unused space holds no copy of any row."""
        execute(
            self.writer, "PRAGMA temp_store=FILE; VACUUM; PRAGMA temp_store=MEMORY; PRAGMA wal_checkpoint(TRUNCATE)"
        )

    def start_cache(self) -> None:
        """Needs the tables, so it comes after the migrations."""
        self.cache = Cache(MAX_BYTES, self._notice_edits)
        self.writer.create_scalar_function("changed", cast(Any, self._note_change), 2)
        self.writer.create_scalar_function("deleted", self._note_delete, 0)
        execute(self.writer, ";".join([*triggers("changed"), *wiping.triggers(self.writer, "deleted")]))

    def _notice_edits(self) -> None:
        """Empties the cache if another program has written to the file. A look costs a query, so they are spaced."""
        if self._writing or time.monotonic() - self._looked_at < EDITS_NOTICED_SECONDS:
            return
        [(version,)] = execute(self.writer, "PRAGMA data_version")
        if version != self._data_version:
            self.cache.clear()
        self._data_version, self._looked_at = version, time.monotonic()

    def _note_change(self, topic: Topic, owner: str | None) -> None:
        if self._stale is None:
            self.cache.change(topic, owner)
        else:
            self._stale.add((topic, owner))

    def _note_delete(self, *_: object) -> None:
        self._deleted = True

    async def read(self, query: str, args: Sequence[Any], *, slow: bool = False) -> Sequence[Row]:
        if slow and self.path:
            return await asyncio.get_running_loop().run_in_executor(
                self._scanner, execute, self._slow_reader, query, args
            )
        # Each commit empties the other connections' page caches, so the writer reads whenever it is free.
        return execute(self._reader if self._writing else self.writer, query, args)

    def scan(self, query: str) -> Iterator[Row]:
        """Reads rows one at a time, for results that may not fit in memory."""
        try:
            yield from self._slow_reader.execute(query)
        except apsw.Error as error:
            raise translate(error) from error

    async def write(self, project: str, work: Callable[[Tx], Awaitable[T]]) -> T:
        write = _Write(project, work)
        self._waiting.append(write)
        if self._committing is None:
            self._committing = asyncio.create_task(self._commit_waiting())
        result: T = await write.done
        if write.wipe:
            await self._wiper.wait(write.wipe)
        return result

    async def wipe(self) -> bool:
        return await self._wiper.wait(self._wiper.request()) if self.path else True

    async def _empty_log(self) -> None:
        """Commits go on until the scans that came earlier have ended. Later scans wait."""
        loop, done = asyncio.get_running_loop(), threading.Event()
        checkpoint = partial(self.writer.wal_checkpoint, "main", apsw.SQLITE_CHECKPOINT_TRUNCATE)
        scans_ended = loop.run_in_executor(self._scanner, bool)
        self._scanner.submit(done.wait)
        try:
            await scans_ended
            async with self._writer_lock:
                self._writing = True
                try:
                    await loop.run_in_executor(self._committer, checkpoint)
                finally:
                    self._writing = False
        finally:
            done.set()

    async def _commit_waiting(self) -> None:
        try:
            while self._waiting:
                async with self._writer_lock:
                    group, self._waiting = self._waiting, []
                    failure = None
                    try:
                        await self._commit(group)
                    except Exception as error:
                        failure = error
                        with suppress(apsw.Error):
                            self.writer.execute("ROLLBACK")
                    self._writing = False
                self.cache.settle()
                for write in group:
                    if write.deletes and self.path and not failure:
                        write.wipe = self._wiper.request()
                    write.callbacks.append(partial(self.changes.committed, write.journal))
                    write.settle(failure)
        finally:
            self._committing = None

    async def _commit(self, group: list[_Write]) -> None:
        await self._begin()
        self._notice_edits()  # under load, the writer is hardly ever free for a reader to do it
        self._writing = True
        changes = self.writer.total_changes()
        lengthy = False
        for write in group:
            if self.path and isinstance(write.work, Lengthy):
                lengthy = True
                await self._apply_in_thread(write, alone=len(group) == 1)
            else:
                self._apply(write, alone=len(group) == 1)
        self._group_size += (len(group) - self._group_size) / 8
        self.writer.wal_autocheckpoint(_LOG_PAGES if self._group_size < 3 else _BUSY_LOG_PAGES)
        if not self.path or self.writer.total_changes() == changes:
            execute(self.writer, "COMMIT")
        elif self._commit_seconds < QUICK_COMMIT_SECONDS and self._group_size < 1.5 and not lengthy:
            self._flush()
        else:
            await asyncio.get_running_loop().run_in_executor(self._committer, self._flush)

    def _flush(self) -> None:
        started = time.perf_counter()
        execute(self.writer, "COMMIT")
        self._commit_seconds += (time.perf_counter() - started - self._commit_seconds) / 16

    async def _begin(self) -> None:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                execute(self.writer, "BEGIN IMMEDIATE")
                return
            except Unavailable as error:
                if not isinstance(error.__cause__, apsw.BusyError) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.02)

    async def _apply_in_thread(self, write: _Write, *, alone: bool) -> None:
        """The cache belongs to the event loop. What it holds stays true until the commit, so it is told afterwards."""
        self._stale = stale = set[tuple[Topic, str | None]]()
        try:
            await asyncio.get_running_loop().run_in_executor(self._committer, partial(self._apply, write, alone=alone))
        finally:
            self._stale = None
        for topic, owner in stale:
            self.cache.change(topic, owner)

    def _apply(self, write: _Write, *, alone: bool) -> None:
        """Runs one writer's work to its end. If it fails, the rest of its group still commits."""
        if not alone:
            execute(self.writer, "SAVEPOINT work")
        self._deleted = False
        try:
            tx = Transaction(self.writer, self.vault, self.listeners, write.project, write.callbacks, write.journal)
            steps = write.work(tx).__await__()
            steps.send(None)
            steps.throw(RuntimeError("A transaction may await nothing but its own queries."))
        except StopIteration as stop:
            write.result, write.deletes = stop.value, self._deleted
        except Exception as error:
            # A full disk ends the whole transaction, not just one statement.
            if alone or not self.writer.in_transaction:
                raise
            write.error = error
            execute(self.writer, "ROLLBACK TO work")
        if not alone:
            execute(self.writer, "RELEASE work")

    def listen(self, topic: str, listener: Callable[[str], object]) -> None:
        self.listeners[topic].append(listener)

    async def close(self) -> None:
        while self._committing:
            await asyncio.wait([self._committing])
        self.changes.close()
        await self._wiper.close()
        self._committer.shutdown()
        self._scanner.shutdown()
        for connection in (self._slow_reader, self._reader, self.writer):
            connection.close(force=True)
        if self._ownership:
            self._ownership.release()
