"""Opens the database that an address names, and brings its schema up to date."""

import os
from pathlib import Path

from scrubjay.domain.errors import ConfigError, Unavailable
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store.migrate import migrate, pending
from scrubjay.store.sql import Database, Store
from scrubjay.store.sqlite import SqliteDatabase
from scrubjay.store.vault import Vault, key_in_file


def key_file(database: Path) -> Path:
    return database.with_name(database.name + ".key")


def _open_sqlite(address: str, secret_key: str | None) -> SqliteDatabase:
    if address == ":memory:":
        return SqliteDatabase(None, Vault(lambda: secret_key or os.urandom(32).hex()))
    if "://" in address:
        raise ConfigError(f"A database is a file, :memory: or a postgresql:// URL, not {address.split('://')[0]}://.")
    path = Path(address).expanduser()
    return SqliteDatabase(path, Vault(lambda: secret_key or key_in_file(key_file(path))))


async def open_database(address: str, secret_key: str | None = None) -> Database:
    db = _open_sqlite(address, secret_key)
    try:
        await pending(Store(db, DEFAULT_PROJECT))
        db.start_log()
        await migrate(db)
    except (ConfigError, Unavailable) as error:
        await db.close()
        raise ConfigError(f"{address}: {error}") from error
    return db
