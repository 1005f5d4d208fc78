"""Opens the files that an import is given: an agent file, or a ChatGPT or Claude export, zipped or not."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.domain.records import Json

_MAX_BYTES = 2 << 30
_MAX_INNER_BYTES = 16 << 30  # they hold pictures too, which are unpacked only to be passed over
_INNER_ARCHIVE = re.compile(r"(.*/)?(?!\._)[^/]*(conversations|chatgpt)[^/]*\.zip", re.IGNORECASE)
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


def _inner_archives(archive: zipfile.ZipFile, path: Path, stack: ExitStack) -> list[zipfile.ZipFile]:
    """OpenAI's privacy portal puts ChatGPT's own export, in one zip or several, inside another."""
    members = [member for member in archive.infolist() if _INNER_ARCHIVE.fullmatch(member.filename)]
    if sum(member.file_size for member in members) > _MAX_INNER_BYTES:
        raise TooLarge(
            f"The zips inside {path} are over {_MAX_INNER_BYTES >> 30} GiB. Unpack it, and import each of them."
        )
    return [stack.enter_context(zipfile.ZipFile(stack.enter_context(archive.open(member)))) for member in members]


def _conversation_files(*archives: zipfile.ZipFile) -> list[tuple[zipfile.ZipFile, zipfile.ZipInfo]]:
    return [(each, file) for each in archives for file in each.infolist() if _CONVERSATIONS.fullmatch(file.filename)]


def _unzipped(path: Path) -> list[Any]:
    try:
        with zipfile.ZipFile(path) as outer, ExitStack() as stack:
            files = _conversation_files(outer) or _conversation_files(*_inner_archives(outer, path, stack))
            if not files:
                raise Invalid(
                    f"{path} holds no conversations.json. If your export is several zips, "
                    'import the one with "conversations" in its name.'
                )
            _check_size(sum(file.file_size for _, file in files), path)
            if any(file.flag_bits & 1 for _, file in files):
                raise Invalid(f"{path} is encrypted. Unpack it, and import the conversations.json in it.")
            return [_parsed(archive.read(file), file.filename) for archive, file in files]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Invalid(f"{path} can't be unpacked. It may be cut short: {error}") from None


def _refuse_manifest(path: Path) -> None:
    """Claude's export starts as a list of links. They are not shown, since each gives the data to whoever has it."""
    listed = _parsed(read_file(path), str(path)).get("data_files")
    if not isinstance(listed, list):
        return
    wanted = [file for file in listed if isinstance(file, dict) and file.get("category") == "conversations"]
    if not wanted:
        raise Invalid(f"{path} is the list of a Claude export's downloads, and none has conversations. Export again.")
    names = " and ".join(str(file.get("filename") or "the conversations zip") for file in wanted)
    raise Invalid(
        f"{path} only lists the downloads of a Claude export. Download {names} in your browser, "
        f"by the export_url beside the name in that file, and import {'each' if wanted[1:] else 'that'} zip."
    )


def read_chat_export(path: Path) -> list[Json] | None:
    """The conversations of a ChatGPT or Claude export. None for any other file."""
    with _open(path) as file:
        start = file.read(4096)
    text = start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").replace(b"\0", b"")
    if text.startswith(b"{") and b'"data_files"' in text:
        _refuse_manifest(path)
    if start.startswith(b"PK\x03\x04"):
        lists = _unzipped(path)
    elif text.startswith(b"["):
        lists = [_parsed(read_file(path), str(path))]
    else:
        return None
    for listed in lists:
        if not isinstance(listed, list) or not all(map(_is_chat, listed)):
            raise Invalid(f"{path} is neither an agent file nor a ChatGPT or Claude export.")
    return [chat for listed in lists for chat in listed]


def _is_chat(item: object) -> bool:
    return isinstance(item, dict) and ("mapping" in item or "chat_messages" in item)
