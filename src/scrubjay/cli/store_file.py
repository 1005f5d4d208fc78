"""Finds the SQLite store for the commands that work on its file and not through a server."""

import os
from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.errors import UsageError
from scrubjay.domain.home import home_folder


def add_db_option(parser: ArgumentParser) -> None:
    parser.add_argument("--db", metavar="STORE", help="the store's file (default: the one that `serve` would use)")


def store_file(db: str | None) -> Path:
    address = db or os.environ.get("SCRUBJAY_DB") or str(home_folder(os.environ) / "scrubjay.db")
    if "://" in address:
        raise UsageError("This works on a SQLite file; name it with --db. For PostgreSQL, use pg_dump and pg_restore.")
    if address == ":memory:":
        raise UsageError("A store in memory has no file. To keep one of its agents: scrubjay export AGENT")
    return Path(address).expanduser()
