"""Looks for what a delete should have removed, in a running server's rows and in the bytes of its files."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.rows import all_rows


def marker():
    return f"zq{uuid.uuid4().hex[:14]}"


def tables_with(server, text):
    with ThreadPoolExecutor() as pool:  # Playwright keeps an event loop running in the test's thread
        tables = pool.submit(all_rows, server.db).result()
    return {name for name, rows in tables.items() if text in repr(rows)}


def files_with(server, text):
    """PostgreSQL's files are not the server's to wipe."""
    paths = [] if "://" in server.db else [Path(server.db + ending) for ending in ("", "-wal", "-shm")]
    return {path.name for path in paths if text.encode() in path.read_bytes()}


def remains(server, text):
    return files_with(server, text) | tables_with(server, text)
