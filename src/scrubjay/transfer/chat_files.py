"""Opens a ChatGPT or Claude data export: the zip archive, or its `conversations.json`."""

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.domain.records import Json

_MAX_BYTES = 2 << 30
_CONVERSATIONS = re.compile(r"(.*/)?conversations(-\d+)?\.json", re.IGNORECASE)


def _parsed(raw: bytes, name: str) -> Any:
    try:
        return json.loads(raw, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{name} can't be read. It may be cut short, or not be JSON: {error}") from None


def check_size(size: int, path: Path) -> None:
    if size > _MAX_BYTES:
        raise TooLarge(f"{path} holds more than the limit of {_MAX_BYTES >> 30} GiB of JSON.")


def _unzipped(path: Path) -> list[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _CONVERSATIONS.fullmatch(member.filename)]
            if not members:
                raise Invalid(f"{path} holds no conversations.json, so it is not a ChatGPT or Claude export.")
            check_size(sum(member.file_size for member in members), path)
            return [_parsed(archive.read(member), member.filename) for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Invalid(f"{path} can't be unpacked. It may be cut short: {error}") from None


def read_chat_export(path: Path) -> list[Json] | None:
    """The conversations of a ChatGPT or Claude export. None for any other file."""
    if path.exists() and not path.is_file():  # a pipe would be consumed by reading its first bytes
        raise Invalid(f"{path} is not a file. Give an .af file, an export's .zip or its conversations.json.")
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"PK\x03\x04"):
        lists = _unzipped(path)
    elif start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"["):
        check_size(path.stat().st_size, path)
        lists = [_parsed(path.read_bytes(), str(path))]
    else:
        return None
    for listed in lists:
        if not isinstance(listed, list) or not all(map(_is_chat, listed)):
            raise Invalid(f"{path} is neither an agent file nor a ChatGPT or Claude export.")
    return [chat for listed in lists for chat in listed]


def _is_chat(item: object) -> bool:
    return isinstance(item, dict) and ("mapping" in item or "chat_messages" in item)
