"""Looks for what a delete should have removed, in a running server's rows and in the bytes of its files."""

import uuid
from pathlib import Path

from tests.support.rows import all_rows


def marker():
    return f"zq{uuid.uuid4().hex[:14]}"


def tables_with(server, text):
    return {name for name, rows in all_rows(server.db).items() if text in repr(rows)}


def files_with(server, text):
    """PostgreSQL's files are not the server's to wipe."""
    paths = [] if "://" in server.db else [Path(server.db + ending) for ending in ("", "-wal", "-shm")]
    return {path.name for path in paths if text.encode() in path.read_bytes()}


def remains(server, text):
    return files_with(server, text) | tables_with(server, text)
