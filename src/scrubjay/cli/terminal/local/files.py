"""Finding, reading and writing the user's files."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from scrubjay.cli.terminal.local import git
from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Invalid

MAX_FILE_BYTES = 10 << 20

_SKIPPED_FOLDERS = {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__"}


def read_bytes(path: Path) -> bytes:
    if not path.is_file():  # a pipe or a device could block for ever
        raise Invalid(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Invalid(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    return path.read_bytes()


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Invalid(f"The input is larger than {MAX_FILE_BYTES >> 20} MiB.")
    return decode(data, "The input").rstrip("\n")


def stdin_lines() -> Iterator[str]:
    """Each line as it arrives."""
    for line in sys.stdin.buffer:
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # whose line ends are two bytes
            line += sys.stdin.buffer.read()
        yield from decode(line, "The input").removesuffix("\n").split("\n")


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """A reader, or a crash, sees the old content or the new. An existing file keeps its permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".scrubjay-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def walk(root: Path) -> Iterator[str]:
    """The files under `root`, as relative paths, without those that git ignores."""
    if listed := _git_files(root):
        yield from listed
        return
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _SKIPPED_FOLDERS)
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))


def _git_files(root: Path) -> list[str]:
    listing = git.output(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or b""
    return sorted({os.fsdecode(name) for name in listing.split(b"\0") if name})


def compile_glob(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """For `fullmatch`. As in .gitignore, `*` stays in one folder, and a pattern with no slash matches at any depth."""
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    pattern = pattern.removeprefix("./") if "/" in pattern else f"**/{pattern}"
    # wcmatch reads a backslash as an escape, expands braces even inside brackets, and takes `**.key` as `*.key`.
    pattern = re.sub(r"\*\*(?=[^/*])", "**/*", pattern.replace("\\", "\\\\").replace("[{]", "\\{"))
    try:
        regexes, _ = glob.translate(pattern, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX)
    except PatternLimitException:
        raise Invalid(f"The braces in {pattern!r} give too many patterns.") from None
    return re.compile("|".join(regexes), flags)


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
