"""Reading text files as people really save them."""

import codecs
import os
import stat
from pathlib import Path

from scrubjay.domain.errors import Invalid, TooLarge

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

Stamp = tuple[int, int, int, int]


def decode_text(raw: bytes) -> str:
    """UTF-8, UTF-16 or -32 with a byte order mark, else Windows-1252. Every kind of line end becomes a newline."""
    try:
        text = raw.decode(next((name for mark, name in _MARKS if raw.startswith(mark)), "utf-8"))
    except UnicodeDecodeError:
        text = raw.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    if "\x00" in text:
        raise Invalid("It is not a text file.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    """Raises OSError, or Invalid or TooLarge with a sentence about "it"."""
    # Opening a pipe would wait for ever.
    if not stat.S_ISREG(path.stat().st_mode):
        raise Invalid("It is not a regular file.")
    with path.open("rb") as file:
        raw = file.read(limit + 1)
    if len(raw) > limit:
        raise TooLarge(f"It is larger than {limit:,} bytes.")
    return raw


def read_text(path: Path, limit: int) -> str:
    return decode_text(read_bytes(path, limit))


def stamp(path: Path) -> Stamp | None:
    """Differs whenever the file does, and costs no read."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def named(names: list[str], wanted: str) -> str | None:
    """`wanted` if it is there, else a name that differs only in letter case."""
    return wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)


def is_within(path: Path, root: Path) -> bool:
    """Whether it stays under `root` once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))
