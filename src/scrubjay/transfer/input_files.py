"""Opens the files that an import is given: an agent file, or a ChatGPT or Claude export, zipped or not."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.domain.records import Json

_MAX_BYTES = 2 << 30
_CONVERSATIONS = re.compile(r"(.*/)?conversations(-\d+)?\.json", re.IGNORECASE)


def _parsed(raw: bytes, name: str) -> Any:
    try:
        return json.loads(raw, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{name} can't be read. It may be cut short, or not be JSON: {error}") from None


def _check_size(size: int, path: Path) -> None:
    if size > _MAX_BYTES:
        raise TooLarge(f"{path} holds more than the limit of {_MAX_BYTES >> 30} GiB of JSON.")


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():  # a pipe would be consumed by reading its first bytes
            raise Invalid(f"{path} is not a file. Give an .af file, an export's .zip or its conversations.json.")
        with path.open("rb") as file:
            yield file
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        raise Invalid(f"{str(path)[:500]}: {getattr(error, 'strerror', error)}.") from None


def read_file(path: Path) -> bytes:
    with _open(path) as file:
        _check_size(path.stat().st_size, path)
        return file.read()


def _unzipped(path: Path) -> list[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _CONVERSATIONS.fullmatch(member.filename)]
            if not members:
                raise Invalid(f"{path} holds no conversations.json, so it is not a ChatGPT or Claude export.")
            _check_size(sum(member.file_size for member in members), path)
            return [_parsed(archive.read(member), member.filename) for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Invalid(f"{path} can't be unpacked. It may be cut short: {error}") from None


def read_chat_export(path: Path) -> list[Json] | None:
    """The conversations of a ChatGPT or Claude export. None for any other file."""
    with _open(path) as file:
        start = file.read(4096)
    if start.startswith(b"PK\x03\x04"):
        lists = _unzipped(path)
    elif start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"["):
        lists = [_parsed(read_file(path), str(path))]
    else:
        return None
    for listed in lists:
        if not isinstance(listed, list) or not all(map(_is_chat, listed)):
            raise Invalid(f"{path} is neither an agent file nor a ChatGPT or Claude export.")
    return [chat for listed in lists for chat in listed]


def _is_chat(item: object) -> bool:
    return isinstance(item, dict) and ("mapping" in item or "chat_messages" in item)
