"""Finds the SQLite store for the commands that work on its file and not through a server."""

import json
import os
from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.errors import UsageError
from scrubjay.domain.home import expanded, home_folder, store_address


def add_db_option(parser: ArgumentParser) -> None:
    parser.add_argument("--db", metavar="STORE", help="the store's file (default: the one that `serve` would use)")


def add_config_option(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the config file, if `serve` is given one")


def _served(key: str) -> str | None:
    """The store or config of the home folder's server, if one is running or was cut off."""
    try:
        found = json.loads((home_folder(os.environ) / "server.json").read_bytes())[key]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return found if isinstance(found, str) and "\0" not in found else None


def store_in_use(db: str | None = None) -> str:
    return store_address(os.environ, db or os.environ.get("SCRUBJAY_DB") or _served("db"))


def config_in_use(config: Path | None) -> Path | None:
    """None means the home folder's."""
    chosen = config or _served("config")
    return expanded(chosen) if chosen else None


def store_file(db: str | None) -> Path:
    address = store_in_use(db)
    if "://" in address:
        raise UsageError("This works on a SQLite file; name it with --db. For PostgreSQL, use pg_dump and pg_restore.")
    if address == ":memory:":
        raise UsageError("A store in memory has no file. To keep one of its agents: scrubjay export AGENT")
    return Path(address)
