"""Reading files in folders that an agent's code can change at any moment."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Forbidden, Invalid, TooLarge
from scrubjay.domain.home import expanded, make_private_folder

# Windows has none of these flags.
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)  # or opening a pipe would wait for ever
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_DIRECTORY", 0) | _NO_LINK

_MAX_CACHED = 16_384

T = TypeVar("T")


def real(path: Path, within: Path | None = None) -> Path:
    """The path with its links followed. Raises Forbidden if that leads out of `within`."""
    found = Path(os.path.realpath(path))
    if within and not found.is_relative_to(os.path.realpath(within)):
        raise Forbidden("It is outside the workspace.")
    return found


def workspace_path(given: str | os.PathLike[str]) -> str:
    """The absolute path of a folder that a caller names, which is stored with each run."""
    path = os.path.abspath(expanded(given))
    try:
        path.encode()
    except UnicodeEncodeError:
        raise Invalid(f"Can't use {path!r} as a workspace: its name is not UTF-8.") from None
    return path


@contextmanager
def pinned(path: Path, *, make_folders: bool = False) -> Iterator[tuple[str, int | None]]:
    """A name and `dir_fd` for a `real` path. A link that was put on the way since it was checked is not followed."""
    if os.open not in os.supports_dir_fd:
        if make_folders:
            make_private_folder(path.parent)
        yield str(path), None
        return
    with ExitStack() as cleanup:
        folder = None
        for part in path.parent.parts:
            if make_folders:
                with suppress(OSError):
                    os.mkdir(part, 0o700, dir_fd=folder)
            folder = os.open(part, _FOLDER, dir_fd=folder)
            cleanup.callback(os.close, folder)
        yield path.name, folder


def read_bytes(path: Path, limit: int) -> bytes:
    """Reads a `real` path. Raises OSError, or a ScrubjayError with a sentence about "it"."""
    with (
        pinned(path) as (name, folder),
        open(name, "rb", opener=lambda _, flags: os.open(name, flags | _NO_LINK | _NO_WAIT, dir_fd=folder)) as file,
    ):
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise Invalid("It is not a regular file.")
        raw = file.read(limit + 1)
    if len(raw) > limit:
        raise TooLarge(f"It is larger than {limit:,} bytes.")
    return raw


def read_text(path: Path, limit: int, within: Path | None = None) -> str:
    return decode(read_bytes(real(path, within), limit))


class FileCache(Generic[T]):
    """Remembers what was made of each file until the file changes, which costs no read to notice."""

    def __init__(self) -> None:
        self._known: dict[object, tuple[object, T]] = {}

    def get(self, path: Path, variant: object, make: Callable[[], T]) -> T:
        found = path.stat()
        stamp = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        known = self._known.get((path, variant))
        if known is None or known[0] != stamp:
            if len(self._known) >= _MAX_CACHED:
                self._known.clear()
            known = self._known[path, variant] = stamp, make()
        return known[1]


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def named(names: list[str], wanted: str) -> str | None:
    """`wanted` if it is there, else a name that differs only in letter case."""
    return wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)
