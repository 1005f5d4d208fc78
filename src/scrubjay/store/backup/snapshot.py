"""Checks a live SQLite store, copies it to a file, and puts such a file back."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import apsw

from scrubjay.domain.errors import Invalid, Unavailable
from scrubjay.domain.home import database_file, replace_durably
from scrubjay.store.backends.file_lock import FileOwnership
from scrubjay.store.backends.sqlite import LOCK_WAIT_SECONDS
from scrubjay.store.backends.sqlite_transactions import translate
from scrubjay.store.connect import key_file
from scrubjay.store.migrate import refuse_newer

_COMPANIONS = ("", "-wal", "-shm", "-journal", ".key")


def back_up(store: Path, backup: Path, complete: Callable[[Path], object]) -> bool:
    """Writes what was committed at one moment, while a server goes on working. Returns whether a key went with it.

    `complete` may add to the copy before it takes its name.
    """
    if taken := [path for path in (database_file(backup), key_file(backup)) if os.path.lexists(path)]:
        raise Invalid(f"{taken[0]} exists already. Choose another name.")
    with _checked_copy(store, backup) as draft:
        complete(draft)
        has_key = _copy_key(store, backup)
        replace_durably(draft, backup)
    return has_key


def restore(backup: Path, store: Path, prepare: Callable[[Path], object]) -> Path | None:
    """Returns where the store that was there has been moved. Refuses while a server has it open.

    `prepare` may change the copy before it takes the store's place.
    """
    if database_file(backup).resolve() == database_file(store).resolve():
        raise Invalid(f"{backup} is the store itself.")
    ownership = FileOwnership(store)
    try:
        with _checked_copy(backup, store) as draft:
            prepare(draft)
            with closing(apsw.Connection(str(draft))) as prepared:
                prepared.execute("PRAGMA journal_mode=DELETE").fetchall()  # so that no commit is left in a log
            replaced = _move_aside(store)
            if not _copy_key(backup, store) and replaced:
                _copy_key(replaced, store)
            replace_durably(draft, store)
    finally:
        ownership.release()
    return replaced


def find_damage(path: Path) -> str | None:
    """Changes nothing, so it also works while a server owns the store."""
    try:
        with closing(apsw.Connection(str(database_file(path)), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(int(LOCK_WAIT_SECONDS * 1000))
            verdict = connection.execute("PRAGMA quick_check(1)").get
    except apsw.Error as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())


@contextmanager
def _checked_copy(source: Path, target: Path) -> Iterator[Path]:
    """A sound copy of `source` beside `target`, under a name that nobody would take for a finished one."""
    if not database_file(source).is_file():
        raise Invalid(f"There is no store at {source}.")
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with ExitStack() as cleanup:
            os.close(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            for suffix in (*_COMPANIONS, ".lock"):
                cleanup.callback(Path(f"{draft}{suffix}").unlink, missing_ok=True)
            _copy_pages(source, draft)
            yield draft
    except OSError as error:
        raise Unavailable(f"Can't write {target}: {error.strerror}.") from error
    except apsw.Error as error:
        raise Unavailable(f"Can't copy {source} to {target}. {translate(error)}") from error


def _copy_pages(source: Path, draft: Path) -> None:
    with (
        closing(apsw.Connection(str(source), flags=apsw.SQLITE_OPEN_READONLY)) as original,
        closing(apsw.Connection(str(draft))) as copy,
    ):
        original.set_busy_timeout(int(LOCK_WAIT_SECONDS * 1000))
        if not original.table_exists("main", "scrubjay_migrations"):
            raise Invalid(f"{source} is not a Scrubjay store.")
        refuse_newer({name for (name,) in original.execute("SELECT name FROM scrubjay_migrations")}, "sqlite")
        with copy.backup("main", original, "main") as pages:
            pages.step()  # all at once, so that they come from one snapshot
        copy.execute("PRAGMA journal_mode=DELETE").fetchall()
        if (verdict := copy.execute("PRAGMA integrity_check(1)").get) != "ok":
            raise Unavailable(f"{source} is damaged: {' '.join(verdict.split())}")
        copy.execute("PRAGMA secure_delete=ON; VACUUM").fetchall()  # the source's unused space may hold deleted text


def _copy_key(source: Path, target: Path) -> bool:
    if not key_file(source).exists():
        return False
    with (
        key_file(source).open("rb") as original,
        open(key_file(target), "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy,
    ):
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fsync(copy.fileno())
    return True


def _move_aside(store: Path) -> Path | None:
    """The log goes too: left behind, it would be replayed into the restored file."""
    aside = store.with_name(f"{store.name}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
    found = [suffix for suffix in _COMPANIONS if os.path.exists(f"{store}{suffix}")]
    for suffix in found:
        os.rename(f"{store}{suffix}", f"{aside}{suffix}")
    return aside if found else None
