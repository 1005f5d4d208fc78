"""The tables in which a backup holds files. A store has none of them: a restore drops them."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, cast

import apsw
import msgspec

from scrubjay.domain.errors import Invalid

_DROP = "DROP TABLE IF EXISTS backup_chunks; DROP TABLE IF EXISTS backup_files"
_CREATE = """
    CREATE TABLE backup_files (
        id INTEGER PRIMARY KEY, root BLOB NOT NULL, path BLOB NOT NULL, kind TEXT NOT NULL, mode INTEGER NOT NULL,
        modified_ns INTEGER NOT NULL, content BLOB NOT NULL
    );
    CREATE TABLE backup_chunks (file INTEGER NOT NULL, number INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE UNIQUE INDEX backup_chunks_by_file ON backup_chunks (file, number);
"""


class Entry(msgspec.Struct, frozen=True):
    """Names are bytes, as they need not be UTF-8."""

    path: bytes  # within its root, joined by "/"; empty for the root itself
    kind: Literal["folder", "file", "link"]
    mode: int
    modified_ns: int
    content: bytes  # a link's target, or a file's SHA-256


class BackupFiles:
    def __init__(self, connection: apsw.Connection) -> None:
        self._db, self._count = connection, 0

    def create(self) -> None:
        self._db.execute(f"{_DROP}; {_CREATE}")

    def drop(self) -> None:
        self._db.execute(_DROP)

    @property
    def present(self) -> bool:
        return self._db.table_exists("main", "backup_files")

    def add_chunk(self, number: int, data: bytes) -> None:
        """Of the file that is added next."""
        self._db.execute("INSERT INTO backup_chunks VALUES (?, ?, ?)", (self._count + 1, number, data))

    def discard_chunks(self) -> None:
        self._db.execute("DELETE FROM backup_chunks WHERE file = ?", (self._count + 1,))

    def add(self, root: bytes, entry: Entry) -> None:
        self._count += 1
        row = (self._count, root, *msgspec.structs.astuple(entry))
        self._db.execute("INSERT INTO backup_files VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def roots(self) -> dict[bytes, dict[int, Entry]]:
        """Each root's entries by their ids, in the order in which they were added."""
        found: dict[bytes, dict[int, Entry]] = {}
        query = "SELECT id, root, path, kind, mode, modified_ns, content FROM backup_files ORDER BY id"
        try:
            for id, root, *fields in self._db.execute(query).fetchall():
                named = dict(zip(Entry.__struct_fields__, fields, strict=True))
                entry = msgspec.convert(named, Entry, builtin_types=[bytes])
                found.setdefault(msgspec.convert(root, bytes, builtin_types=[bytes]), {})[cast(int, id)] = entry
        except msgspec.ValidationError as error:
            raise Invalid(f"The backup's list of files is damaged: {error}.") from error
        return found

    def chunks(self, id: int) -> Iterable[bytes]:
        query = "SELECT CAST(data AS BLOB) FROM backup_chunks WHERE file = ? ORDER BY number"
        return (data for (data,) in self._db.execute(query, (id,)))


@contextmanager
def files_in(draft: Path) -> Iterator[BackupFiles]:
    """One transaction on a copy that nobody else has open. Afterwards the file has no free pages."""
    with closing(apsw.Connection(str(draft))) as connection:
        connection.execute("PRAGMA secure_delete=ON")  # or VACUUM leaves copies of rows in the pages that it splits
        files = BackupFiles(connection)
        had_files = files.present
        with connection:
            yield files
        if had_files:
            connection.execute("VACUUM")
