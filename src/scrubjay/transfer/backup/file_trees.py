"""Copies a file or folder into a backup and out again. Links are copied as links, and never followed."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath

from scrubjay.domain.errors import Invalid
from scrubjay.store.backup.file_tables import BackupFiles, Entry

_CHUNK_BYTES = 1024 * 1024
_MAX_PATH_BYTES = 2048  # so that the tree can be restored under a longer name than it had
_READ_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

Skipped = Callable[[Path, str], object]


def _read(path: Path, on_chunk: Callable[[int, bytes], object]) -> bytes:
    """Returns the digest. A running agent may put a link in the file's way, or keep appending to it."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _READ_FLAGS)) as file:
        opened = os.fstat(file.fileno())
        same = os.path.realpath(path) == str(path) and os.path.samestat(opened, path.lstat())
        if not (same and stat.S_ISREG(opened.st_mode)):
            raise OSError(0, "It was replaced while it was read")
        digest = hashlib.sha256()
        for number, start in enumerate(range(0, opened.st_size, _CHUNK_BYTES)):
            digest.update(data := file.read(min(_CHUNK_BYTES, opened.st_size - start)))
            on_chunk(number, data)
        return digest.digest()


def _walk(root: Path, skipped: Skipped, on_chunk: Callable[[int, bytes], object], omit: Path | None) -> Iterator[Entry]:
    """A folder comes before what it holds. `root` is a real path. `omit` is a draft, which goes with its journal."""
    waiting = [(root, b"")]
    while waiting:
        path, name = waiting.pop()
        if omit and str(path).startswith(str(omit)):
            continue
        try:
            status = path.lstat()
            mode_and_time = stat.S_IMODE(status.st_mode) & 0o777, max(0, min(status.st_mtime_ns, 2**63 - 1))
            if len(name) > _MAX_PATH_BYTES:
                skipped(path, "Its path is too long")
            elif stat.S_ISLNK(status.st_mode):
                yield Entry(name, "link", *mode_and_time, os.fsencode(os.readlink(path)))
            elif stat.S_ISDIR(status.st_mode):
                children = sorted(os.listdir(path), reverse=True)
                waiting += [(path / child, (name and name + b"/") + os.fsencode(child)) for child in children]
                yield Entry(name, "folder", *mode_and_time, b"")
            elif stat.S_ISREG(status.st_mode):
                yield Entry(name, "file", *mode_and_time, _read(path, on_chunk))
            else:
                skipped(path, "It is not a file, a folder or a link")
        except OSError as error:
            skipped(path, error.strerror or str(error))


def pack(files: BackupFiles, name: bytes, root: Path, draft: Path, skipped: Skipped) -> None:
    def skip(path: Path, reason: str) -> None:
        files.discard_chunks()
        skipped(path, reason)

    for entry in _walk(root, skip, files.add_chunk, draft):
        files.add(name, entry)


def read_files(root: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each plain file under `root`, if that exists."""
    chunks: list[bytes] = []
    root = Path(os.path.realpath(root.parent), root.name)
    for entry in _walk(root, lambda *_: chunks.clear(), lambda _, data: chunks.append(data), None):
        if entry.kind == "file":
            yield entry.path.decode(errors="replace"), b"".join(chunks)
        chunks.clear()


def is_unchanged(root: Path, entries: Mapping[int, Entry]) -> bool:
    wanted = {(entry.path, entry.kind, entry.mode, entry.content) for entry in entries.values()}
    count = 0
    for entry in _walk(root, lambda *_: None, lambda *_: None, None):
        if (entry.path, entry.kind, entry.mode, entry.content) not in wanted:
            return False
        count += 1
    return count == len(wanted)


def _damaged(entry: Entry) -> Invalid:
    return Invalid(f"The backup is damaged or was altered, at its file {entry.path!r}.")


def unpack(files: BackupFiles, entries: Mapping[int, Entry], root: Path) -> None:
    """Makes `root`. Every entry is new, and lies directly in a folder that was made here, so none can lead outside."""
    folders: dict[bytes, tuple[Path, Entry]] = {}
    for id, entry in entries.items():
        path = _target_path(entry, root, folders)
        try:
            if entry.kind == "folder":
                path.mkdir(mode=0o700)
                folders[entry.path] = path, entry
            elif entry.kind == "link":
                os.symlink(os.fsdecode(entry.content), path)
            else:
                _write(files, id, entry, path)
        except ValueError:  # a NUL in a name
            raise _damaged(entry) from None
    for path, entry in reversed(folders.values()):
        _set_mode_and_time(path, entry)


def _target_path(entry: Entry, root: Path, folders: Mapping[bytes, tuple[Path, Entry]]) -> Path:
    if not entry.path and entry.kind != "link":
        return root
    parent, _, last = entry.path.rpartition(b"/")
    name = os.fsdecode(last)
    if parent not in folders or entry.path.startswith(b"/") or name in ("", "..") or PurePath(name).name != name:
        raise _damaged(entry)
    return folders[parent][0] / name


def _write(files: BackupFiles, id: int, entry: Entry, path: Path) -> None:
    digest = hashlib.sha256()
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        for data in files.chunks(id):
            digest.update(data)
            file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if digest.digest() != entry.content:
        raise _damaged(entry)
    _set_mode_and_time(path, entry)


def _set_mode_and_time(path: Path, entry: Entry) -> None:
    os.utime(path, ns=(entry.modified_ns, entry.modified_ns))
    path.chmod(entry.mode & 0o777)
