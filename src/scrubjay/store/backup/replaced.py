"""Reads, from the store that a restore replaces, what has happened since the backup. Never writes to it.

That store may be of any released format, or partly damaged, so each part is read by itself.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import apsw
import msgspec

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.errors import ConfigError, ScrubjayError
from scrubjay.domain.keys import ApiKey
from scrubjay.store.backends.sqlite import LOCK_WAIT_SECONDS
from scrubjay.store.connect import is_postgres, printable
from scrubjay.store.sql import Row, Sql
from scrubjay.store.vault import Vault

T = TypeVar("T")
Read = Callable[[str], Awaitable[Sequence[Row]]]

WAITING_FOR_APPROVAL = """FROM conversations WHERE data LIKE '%"pending":{%'"""
# Built-in tools are written at the first start, so a store and its backups share these rows' times.
_OLDEST_ROWS = [f"SELECT id, created_at FROM {table} ORDER BY seq LIMIT 100" for table in ("tools", "agents")]
_UNREADABLE = (apsw.Error, ScrubjayError, msgspec.DecodeError, UnicodeDecodeError, TypeError)


@dataclass(frozen=True, slots=True)
class Replaced:
    """What is unknown is empty: no work is then known to be still undone, and no access to be revoked."""

    problem: str | None = None  # why some or all of it is unknown
    knows_access: bool = False  # its keys, tokens and pairings were all read
    revoked_keys: Sequence[ApiKey] = ()
    token_ids: set[str] | None = None
    revoked_pairings: Sequence[Row] = ()  # their tombstones
    approvals: set[str] = field(default_factory=set)  # ids of the requests that still wait
    deliveries: dict[str, OutboxItem] = field(default_factory=dict)
    next_slots: dict[str, int | None] = field(default_factory=dict)  # by schedule
    last_entries: dict[str, int] = field(default_factory=dict)  # the number of each schedule's last
    backlog: set[tuple[int, str]] = field(default_factory=set)
    seen_updates: Sequence[Row] = ()
    erasures: Sequence[Row] = ()


@asynccontextmanager
async def _reading(address: str) -> AsyncIterator[Read]:
    if is_postgres(address):
        from scrubjay.store.backends.postgres import PostgresDatabase

        db = PostgresDatabase(address, Vault(lambda: None))
        try:
            await db.start()
            if not await db.read("SELECT 1 WHERE to_regclass('scrubjay_migrations') IS NOT NULL", ()):
                raise ConfigError("It is not a Scrubjay store.")
            yield lambda query: db.read(query, (), slow=True)
        except ConfigError as error:
            raise ConfigError(f"{printable(address)}: {error}") from error
        finally:
            await db.close()
        return
    with closing(apsw.Connection(address, flags=apsw.SQLITE_OPEN_READONLY)) as connection:
        connection.set_busy_timeout(int(LOCK_WAIT_SECONDS * 1000))

        async def read(query: str) -> Sequence[Row]:
            return connection.execute(query).fetchall()

        yield read


async def read_replaced(address: str | None, restored: Sql) -> Replaced:
    """Raises ConfigError if a PostgreSQL database can't be reached, as trying again may help."""
    if address is None:
        return Replaced("No store was named that this one replaces")
    if not is_postgres(address) and not os.path.exists(address):
        return Replaced(f"There was no store at {address}")
    try:
        async with _reading(address) as read:
            return await _read(read, printable(address), restored)
    except apsw.Error:
        return Replaced(f"{address} is too damaged to read")


async def _read(read: Read, name: str, restored: Sql) -> Replaced:
    failed: set[str] = set()

    async def part(what: str, query: str, load: Callable[[Row], T]) -> list[T]:
        try:
            return [load(row) for row in await read(query)]
        except _UNREADABLE:
            failed.add(what)
            return []

    def record(kind: type[T]) -> Callable[[Row], T]:
        return lambda row: msgspec.json.decode(row[0], type=kind)

    def pair(row: Row) -> tuple[Any, Any]:
        return row[0], row[1]

    theirs = {row for query in _OLDEST_ROWS for row in await part("oldest", query, pair)}
    ours = {pair(row) for query in _OLDEST_ROWS for row in await restored.rows(query)}
    if not failed and ours and not theirs & ours:
        return Replaced(f"{name} is not the store that the backup was made from")
    failed.clear()
    keys = await part("keys", "SELECT data FROM api_keys WHERE revoked = 1 ORDER BY seq", record(ApiKey))
    tokens = await part("access tokens", "SELECT id, project FROM access_tokens", pair)
    query = "SELECT id, project, created_at, seq FROM tombstones WHERE id LIKE 'pairing-%'"
    pairings: list[Row] = await part("pairings", query, tuple)
    knows_access = not failed
    waiting = await part("approvals", f"SELECT data {WAITING_FOR_APPROVAL}", record(Conversation))
    deliveries = await part("deliveries", "SELECT data FROM outbox", record(OutboxItem))
    slots = await part("schedules", "SELECT id, next_at FROM schedules", pair)
    last_entries = await part("schedules", "SELECT schedule_id, max(number) FROM firings GROUP BY 1", pair)
    backlog = await part("events", "SELECT seq, line FROM backlog", pair)
    seen: list[Row] = await part("events", "SELECT project, id, created_at FROM seen_updates", tuple)
    erasures: list[Row] = []
    if await part("erased users", "SELECT name FROM scrubjay_migrations WHERE name LIKE '0028%'", len):
        erasures = await part("erased users", "SELECT id, project, digest FROM erasures", tuple)
    return Replaced(
        problem=f"{name} is too damaged to read its {', '.join(sorted(failed))}" if failed else None,
        knows_access=knows_access,
        revoked_keys=keys,
        token_ids=None if "access tokens" in failed else {id for id, _ in tokens},
        revoked_pairings=pairings,
        approvals={each.pending.message_id for each in waiting if each.pending},
        deliveries={item.id: item for item in deliveries},
        next_slots=dict(slots),
        last_entries=dict(last_entries),
        backlog=set(backlog),
        seen_updates=seen,
        erasures=erasures,
    )


def named_workspaces(store: Path) -> list[str]:
    """The folders that the profiles of a SQLite store's agents name. Nothing, if it can't be read."""
    query = (
        "SELECT DISTINCT data ->> '$.profile.workspace' FROM agents"
        " WHERE json_type(data, '$.profile.workspace') = 'text'"
    )
    try:
        with closing(apsw.Connection(str(store), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            return [folder for (folder,) in connection.execute(query)]
    except _UNREADABLE:
        return []
