"""Numbered, forward-only migrations.

`migrations/NNNN_name.sql` runs on both databases; `NNNN_name.sqlite.sql` and `NNNN_name.postgres.sql` on one.
`NNNN_name.py` has an `async def upgrade(tx)`. It uses plain SQL and JSON and keeps its own copy of every rule, since it
must do the same after the records have changed again.

They run in the order of their file names. A store records those names, so a file is never renamed.
"""

import re
from importlib import import_module
from pathlib import Path

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store.sql import Database, Dialect, Sql, Store, Tx

FOLDER = Path(__file__).with_name("migrations")
_LOCK = 0x5C2B7A1  # PostgreSQL advisory lock, so that nodes which start together migrate once

_TYPES: dict[Dialect, dict[str, str]] = {
    "sqlite": {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "blob": "BLOB", "without_rowid": "WITHOUT ROWID"},
    "postgres": {"serial": "BIGSERIAL PRIMARY KEY", "blob": "BYTEA", "without_rowid": ""},
}
# The columns that every `Table` has.
_RECORD = "seq {serial}, id TEXT NOT NULL UNIQUE, project TEXT NOT NULL, created_at BIGINT NOT NULL, data TEXT NOT NULL"

_TABLES: dict[Dialect, str] = {
    "sqlite": "SELECT name FROM sqlite_schema WHERE type = 'table'",
    "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
}


def _files(dialect: Dialect) -> list[Path]:
    return sorted(path for path in FOLDER.glob("0*") if path.suffixes in ([".py"], [".sql"], [f".{dialect}", ".sql"]))


def _script(path: Path, dialect: Dialect) -> str:
    script = path.read_text(encoding="utf-8").replace("{record}", _RECORD)
    for name, spelling in _TYPES[dialect].items():
        script = script.replace(f"{{{name}}}", spelling)
    if dialect == "postgres" and len(path.suffixes) == 1:
        # Shared columns behave as SQLite's do: integers have 64 bits, and text sorts by code point in any locale.
        script = re.sub(r"(?<!AS )\bTEXT\b", 'TEXT COLLATE "C"', re.sub(r"\bINTEGER\b", "BIGINT", script))
    return script


def refuse_newer(applied: set[str], dialect: Dialect) -> None:
    if unknown := applied - {path.name for path in _files(dialect)}:
        raise ConfigError(f"This store was written by a newer Scrubjay (it has {max(unknown)}). Upgrade to open it.")


async def pending(sql: Sql) -> list[Path]:
    """The migrations still to run. Refuses, having only read it, a store that is newer or is not ours."""
    tables = {name for (name,) in await sql.rows(_TABLES[sql.dialect])}
    files = _files(sql.dialect)
    if "scrubjay_migrations" not in tables:
        if tables and (sql.dialect == "sqlite" or "agents" in tables):
            raise ConfigError("This database belongs to another program. Give Scrubjay an empty one of its own.")
        return files
    applied = {name for (name,) in await sql.rows("SELECT name FROM scrubjay_migrations")}
    refuse_newer(applied, sql.dialect)
    return [path for path in files if path.name not in applied]


async def migrate(db: Database) -> None:
    async def apply(tx: Tx) -> None:
        if tx.dialect == "postgres":
            await tx.script(f"SELECT pg_advisory_xact_lock({_LOCK})")
        for path in await pending(tx):
            if path.suffix == ".py":
                await import_module(f"scrubjay.store.migrations.{path.stem}").upgrade(tx)
            else:
                await tx.script(_script(path, tx.dialect))
            await tx.rows("INSERT INTO scrubjay_migrations (name) VALUES (?)", path.name)

    if await pending(Store(db, DEFAULT_PROJECT)):
        await db.write(DEFAULT_PROJECT, apply)
