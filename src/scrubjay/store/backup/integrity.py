"""Looks for damage in a SQLite store without changing it, so also while a server owns it."""

from contextlib import closing
from pathlib import Path

import apsw

from scrubjay.domain.home import database_file
from scrubjay.store.backends.sqlite import LOCK_WAIT_SECONDS


def find_damage(path: Path) -> str | None:
    try:
        with closing(apsw.Connection(str(database_file(path)), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(int(LOCK_WAIT_SECONDS * 1000))
            verdict = connection.execute("PRAGMA quick_check(1)").get
    except apsw.Error as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())
