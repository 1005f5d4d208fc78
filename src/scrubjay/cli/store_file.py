"""Finds the SQLite store for the commands that work on its file and not through a server."""

import json
import os
from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.errors import UsageError
from scrubjay.domain.home import home_folder, store_address


def add_db_option(parser: ArgumentParser) -> None:
    parser.add_argument("--db", metavar="STORE", help="the store's file (default: the one that `serve` would use)")


def _served_store() -> str | None:
    """The store of the home folder's server, if one is running or was cut off."""
    try:
        db = json.loads((home_folder(os.environ) / "server.json").read_bytes())["db"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return db if isinstance(db, str) and "\0" not in db else None


def store_in_use(db: str | None = None) -> str:
    return store_address(os.environ, db or os.environ.get("SCRUBJAY_DB") or _served_store())


def store_file(db: str | None) -> Path:
    address = store_in_use(db)
    if "://" in address:
        raise UsageError("This works on a SQLite file; name it with --db. For PostgreSQL, use pg_dump and pg_restore.")
    if address == ":memory:":
        raise UsageError("A store in memory has no file. To keep one of its agents: scrubjay export AGENT")
    return Path(address)
