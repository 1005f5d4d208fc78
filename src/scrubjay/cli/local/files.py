"""Finding, reading and writing the user's files, each in the encoding and line endings that it came with."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scrubjay.domain.errors import Invalid

MAX_FILE_BYTES = 10 << 20

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_NOT_IN_CP1252 = re.compile(rb"[\x81\x8d\x8f\x90\x9d]")
_SKIPPED_FOLDERS = {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__"}
_GLOB_TOKEN = re.compile(r"\*\*/|\*+|\?|\[[^\]]+\]|\{[^{}]*\}|.", re.DOTALL)


class TextFile(NamedTuple):
    text: str = ""
    mark: bytes = b""
    encoding: str = "utf-8"
    crlf: bool = False  # if so, `text` has plain newlines. Mixed endings are left as they are.

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + (re.sub(r"\r?\n", "\r\n", text) if self.crlf else text).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise Invalid(f"The file is in {self.encoding}, which has no {error.object[error.start]!r}.") from None


def read_bytes(path: Path) -> bytes:
    if not path.is_file():  # a pipe or a device could block for ever
        raise Invalid(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Invalid(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    return path.read_bytes()


def decode(data: bytes, name: object) -> TextFile:
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        # Either gives back every byte unchanged, whatever the true encoding is.
        encoding = "latin-1" if _NOT_IN_CP1252.search(data) else "cp1252"
        text = data[len(mark) :].decode(encoding)
    if "\x00" in text:
        raise Invalid(f"{name} is not a text file.")
    crlf = 0 < text.count("\r\n") == text.count("\n") and "\r\r\n" not in text
    return TextFile(text.replace("\r\n", "\n") if crlf else text, mark, encoding, crlf)


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path).text


def read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Invalid(f"The input is larger than {MAX_FILE_BYTES >> 20} MiB.")
    return decode(data, "The input").text.rstrip("\n")


def stdin_lines() -> Iterator[str]:
    """Each line as it arrives."""
    for line in sys.stdin.buffer:
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # whose line ends are two bytes
            line += sys.stdin.buffer.read()
        yield from decode(line, "The input").text.removesuffix("\n").split("\n")


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """A reader, or a crash, sees the old content or the new. An existing file keeps its permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".scrubjay-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def walk(root: Path) -> Iterator[str]:
    """The files under `root`, as relative paths, without those that git ignores."""
    if listed := _git_files(root):
        yield from listed
        return
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _SKIPPED_FOLDERS)
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))


def _git_files(root: Path) -> list[str]:
    import subprocess

    # A repository's own config could name a program as its file monitor.
    git = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listing = subprocess.run(git, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return sorted({os.fsdecode(name) for name in listing.stdout.split(b"\0") if name})


def compile_glob(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """For `fullmatch`. As in .gitignore, `*` stays in one folder, and a pattern with no slash matches at any depth."""
    start = "" if "/" in pattern else "(?:.*/)?"
    try:
        return re.compile(start + _translate(pattern.removeprefix("./")), flags | re.DOTALL)
    except re.error as error:
        raise Invalid(f"{pattern!r} is not a glob pattern: {error.msg}.") from None


def _translate(pattern: str) -> str:
    def regex(token: str) -> str:
        if token.startswith("*"):
            return {"*": "[^/]*", "**/": "(?:.*/)?"}.get(token, ".*")
        if len(token) == 1:
            return "[^/]" if token == "?" else re.escape(token)
        if token.startswith("{"):
            return f"(?:{'|'.join(map(_translate, token[1:-1].split(',')))})"
        members = re.sub(r"([\\\[&~|^])", r"\\\1", token[1:-1])
        return f"[^{members[1:]}]" if members.startswith("!") else f"[{members}]"

    return "".join(map(regex, _GLOB_TOKEN.findall(pattern)))


def unified_diff(before: str, after: str, context: int = 2) -> str:
    from difflib import unified_diff

    def lines(text: str) -> list[str]:
        return text.removesuffix("\n").split("\n") if text else []

    return "\n".join(list(unified_diff(lines(before), lines(after), n=context, lineterm=""))[2:])


def shorten(text: str, limit: int) -> str:
    """Keeps both ends, since a command's last lines usually hold its verdict."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-(limit // 2) :]}"
