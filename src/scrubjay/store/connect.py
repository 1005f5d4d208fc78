"""Opens the database that an address names, and brings its schema up to date."""

import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.domain.errors import ConfigError, Unavailable
from scrubjay.domain.home import expanded
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store.migrate import migrate, pending
from scrubjay.store.sql import Database, Store
from scrubjay.store.vault import Vault, key_in_file

if TYPE_CHECKING:
    from scrubjay.store.backends.sqlite import SqliteDatabase

log = logging.getLogger(__name__)

_WITH_SECRETS = ("agents", "mcp_servers", "project_secrets")


def key_file(database: Path) -> Path:
    return database.with_name(database.name + ".key")


def is_postgres(address: str) -> bool:
    return address.lower().startswith(("postgresql://", "postgres://"))


def printable(address: str) -> str:
    """The address without a URL's user, password and options."""
    return re.sub(r"(?<=://).*@", "", address).partition("?")[0] if "://" in address else address


async def open_sqlite(address: str, secret_key: str | None = None) -> "SqliteDatabase":
    from scrubjay.store.backends.sqlite import SqliteDatabase

    if address == ":memory:":
        db = SqliteDatabase(None, Vault(lambda: secret_key or os.urandom(32).hex()))
    elif "://" in address:
        raise ConfigError(f"A database is a file, :memory: or a postgresql:// URL, not {address.split('://')[0]}://.")
    else:
        path = expanded(address)
        db = SqliteDatabase(path, Vault(lambda: secret_key or key_in_file(key_file(path))))
    async with _closed_on_failure(db, address):
        missing = [path.name for path in await pending(Store(db, DEFAULT_PROJECT))]
        db.start_log()
        if "0017_deleting.sql" in missing and "0001_core.sql" not in missing:
            db.vacuum()  # earlier formats left deleted text in the file
        await migrate(db)
        db.start_cache()
    return db


async def _open_postgres(url: str, secret_key: str | None) -> Database:
    if find_spec("asyncpg") is None:
        raise ConfigError("PostgreSQL needs an extra: pip install 'scrubjay[postgres]'")
    from scrubjay.store.backends.postgres import PostgresDatabase

    db = PostgresDatabase(url, Vault(lambda: secret_key))
    async with _closed_on_failure(db, url):
        await db.start()
        await migrate(db)
    return db


@asynccontextmanager
async def _closed_on_failure(db: Database, address: str) -> AsyncIterator[None]:
    try:
        yield
    except BaseException as error:
        await db.close()
        if isinstance(error, ConfigError | Unavailable):
            raise ConfigError(f"{printable(address)}: {error}") from error
        raise


async def check_secret_key(db: Database) -> None:
    """Warns of a wrong key. Turns that need a secret wait for the right one, and all others go on."""
    query = " UNION ALL ".join(f"SELECT sealed FROM {table} WHERE sealed IS NOT NULL" for table in _WITH_SECRETS)
    problem = None
    for (sealed,) in await db.read(f"{query} LIMIT 100", ()):
        try:
            db.vault.unseal(sealed)
        except Unavailable as error:
            problem = error
        else:
            return  # others may be left from a key that was lost
    if problem:
        erase = "; ".join(f"UPDATE {table} SET sealed = NULL" for table in _WITH_SECRETS)
        log.error("%s If the key is lost, stop the server and drop the secrets with this SQL: %s", problem, erase)


async def open_database(address: str, secret_key: str | None = None) -> Database:
    return await (_open_postgres if is_postgres(address) else open_sqlite)(address, secret_key)
