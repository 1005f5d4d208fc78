"""Transactions on PostgreSQL: the usual kind, and an optimistic one that takes two round trips."""

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from scrubjay.domain.errors import Conflict, Unavailable
from scrubjay.store.ahead import take_answer
from scrubjay.store.backends.postgres_connector import DRIVER_ERRORS, Connection
from scrubjay.store.backends.postgres_pool import Collided, Disconnected, translate
from scrubjay.store.backends.postgres_statements import execute, fetch, fetch_many, numbered, write_together
from scrubjay.store.cache import NO_CACHE
from scrubjay.store.changes.statements import Journal
from scrubjay.store.sql import Dialect, Query, Row, SharedDatabase, Tx, Unconfirmed

_SCRIPT_SECONDS = 24 * 3600

_VERSION = "SELECT CAST(xmin AS TEXT) FROM conversations WHERE id = ?"
_NEXT_SEQS = "SELECT nextval('messages_seq_seq'), nextval('messages_seq_seq')"
_NEW_MESSAGE = "INSERT INTO messages ("


class Outdated(Exception):
    """What an optimistic transaction read has changed. It wrote nothing."""


@contextmanager
def _committing(connection: Connection) -> Iterator[None]:
    if connection.is_closed():
        raise Disconnected("The connection to the database was lost.")
    try:
        yield
    except Unavailable as error:
        if connection.is_closed():
            raise Unconfirmed("The connection to the database was lost before it confirmed the write.") from error
        raise


class Transaction:
    dialect: Dialect = "postgres"
    cache = NO_CACHE
    # The weaker lock lets other transactions add rows that refer to the locked one.
    for_update = " FOR NO KEY UPDATE"

    def __init__(self, db: SharedDatabase, project: str, connection: Connection, begin: str) -> None:
        self._db, self._connection, self._begin = db, connection, begin
        self.project, self.vault = project, db.vault
        self.callbacks: list[Callable[[], object]] = []
        self.journal = Journal()
        self._waiting: list[Query] = []

    async def start(self) -> None:
        await execute(self._connection, self._begin)

    async def commit(self) -> None:
        await self._flush()
        with _committing(self._connection):
            status = await execute(self._connection, "COMMIT")
        if status != "COMMIT":
            raise RuntimeError("A transaction went on after a failed statement. Put that statement in a savepoint.")

    async def roll_back(self) -> None:
        with suppress(Unavailable):
            if not self._connection.is_closed() and self._connection.is_in_transaction():
                await execute(self._connection, "ROLLBACK")

    def later(self, query: str, *args: Any) -> None:
        self._waiting.append((query, args))
        self.journal.note(self.project, query, args)

    def _take_waiting(self) -> list[Query]:
        writes, self._waiting[:] = list(self._waiting), []
        return writes

    async def _flush(self) -> None:
        if self._waiting:
            await write_together(self._take_waiting(), self._connection)

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        await self._flush()
        rows = await fetch(query, args, self._connection)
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
            await self._flush()
            try:
                await self._connection.executemany(numbered(query), batch)
            except DRIVER_ERRORS as error:
                raise translate(error, self._connection) from error

    async def script(self, statements: str) -> None:
        """Has no time limit, as a migration may rewrite a large table."""
        await self._flush()
        await execute(self._connection, "SET LOCAL statement_timeout = 0")
        await execute(self._connection, statements, _SCRIPT_SECONDS)

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        callbacks = len(self.callbacks)
        await self._flush()
        await execute(self._connection, "SAVEPOINT part")
        try:
            yield
            await self._flush()
        except Exception:
            del self.callbacks[callbacks:], self._waiting[:]
            await execute(self._connection, "ROLLBACK TO part; RELEASE part")
            raise
        await execute(self._connection, "RELEASE part")

    def notify(self, topic: str, payload: str = "") -> None:
        self.callbacks.append(partial(self._db.publish, topic, payload))

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    def within(self, project: str) -> Tx:
        other = copy.copy(self)  # which shares all state but the project
        other.project = project
        return other


@dataclass(slots=True)
class _Assumed:
    answers: dict[Query, Sequence[Row]]
    version: str | None  # of the conversation's row
    seqs: list[int]  # reserved for messages
    fence: int | None = None  # which of the waiting writes must find its row
    checked: bool = False
    outdated: bool = False


class OptimisticTransaction(Transaction):
    """See `Optimistic`."""

    def __init__(
        self, db: SharedDatabase, project: str, connection: Connection, begin: str, id: str, reads: Sequence[Query]
    ) -> None:
        super().__init__(db, project, connection, begin)
        self._conversation_id, self._reads = id, reads

    async def start(self) -> None:
        queries = [(_VERSION, (self._conversation_id,)), (_NEXT_SEQS, ()), *self._reads]
        version, seqs, *answers = await fetch_many(queries, self._connection)
        self._assumed = _Assumed(
            dict(zip(self._reads, answers, strict=True)), version[0][0] if version else None, sorted(seqs[0])
        )

    async def commit(self) -> None:
        if self._assumed.checked:
            await super().commit()
        elif self._waiting:
            with _committing(self._connection):
                await self._write_if_unchanged()

    async def roll_back(self) -> None:
        await super().roll_back()
        if self._assumed.outdated:  # whatever the work has made of that error
            raise Outdated

    async def _flush(self) -> None:
        if self._assumed.outdated:
            raise Outdated
        if self._assumed.checked:
            await super()._flush()
        else:
            await super().start()
            await self._write_if_unchanged()

    async def _write_if_unchanged(self) -> None:
        assumed = self._assumed
        assumed.checked, assumed.answers = True, {}
        found = "true" if assumed.fence is None else f"EXISTS (SELECT FROM w{assumed.fence})"
        check = f"SELECT commit_only_if(CASE WHEN ({_VERSION}{self.for_update}) = ? THEN {found} END)"
        try:
            writes = [*self._take_waiting(), (check, (self._conversation_id, assumed.version))]
            await write_together(writes, self._connection)
        except (Collided, Conflict) as error:
            assumed.outdated = True
            raise Outdated from error

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        is_conversation = args[:1] == (self._conversation_id,)  # only its lock can be put off
        unlocked = query.removesuffix(self.for_update) if is_conversation else query
        known = take_answer(self._assumed.answers, unlocked, args)
        return await super().rows(query, *args) if known is None else known

    async def insert(self, query: str, *args: Any) -> int:
        if not (self._assumed.seqs and query.startswith(_NEW_MESSAGE)):
            return await super().insert(query, *args)
        seq = self._assumed.seqs.pop(0)
        self.later(query.replace("(", "(seq, ", 1).replace("VALUES (", "VALUES (?, ", 1), seq, *args)
        return seq

    async def change(self, query: str, *args: Any) -> bool:
        assumed = self._assumed
        if assumed.checked or assumed.fence is not None or not query.startswith("UPDATE runs "):
            return await super().change(query, *args)
        assumed.fence = len(self._waiting)
        self.later(f"{query} RETURNING 1", *args)
        return True
