"""Brings a folder, an archive or a git repository within reach as plain files. Nothing in it is run."""

import os
import re
import stat
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path, PureWindowsPath
from typing import IO

from scrubjay.context.skills.files import FILE_NAME
from scrubjay.domain.errors import Invalid
from scrubjay.domain.home import expanded

MAX_BYTES = 100 << 20
MAX_FILES = 10_000

_CLONE_SECONDS = 120
_GIT_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@[\w.-]+:.+")
_FOLDER_PAGE = re.compile(r"(https?://[^/]+/[^/]+/[^/]+)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")  # as a browser shows it
_ARCHIVE_ENDING = re.compile(r"\.(zip|skill|tar|tgz|tar\.\w+)$", re.IGNORECASE)
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")


def is_url(source: str) -> bool:
    return _GIT_URL.fullmatch(source) is not None


@contextmanager
def opened(source: str) -> Iterator[Path]:
    """The source as a folder, until the block ends."""
    with tempfile.TemporaryDirectory(prefix="scrubjay-skill-") as scratch:
        yield _cloned(source, Path(scratch).resolve()) if is_url(source) else _local(source, Path(scratch).resolve())


def _local(source: str, scratch: Path) -> Path:
    path = Path(os.path.realpath(expanded(source)))
    if path.is_dir():
        return path
    if not path.is_file():
        raise Invalid(f"{source} does not exist. Give a folder, a zip or tar archive, or a git URL.")
    if path.name.lower() == FILE_NAME.lower():
        return path.parent
    folder = scratch / _folder_name(path.name)
    try:
        _unpack(path, folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, ValueError):
        raise Invalid(f"{source} is not a whole, unencrypted zip or tar archive. Give the skill's folder.") from None
    top = list(folder.glob("*"))
    return top[0] if len(top) == 1 and top[0].is_dir() else folder  # most archives wrap everything in one folder


def _folder_name(last_part: str) -> str:
    """A skill at the top that gives no name takes this one."""
    return _ARCHIVE_ENDING.sub("", last_part).removesuffix(".git").strip(".") or "skill"


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Each member's name, mode and content. Only a regular file has content."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, member.mode, tar.extractfile(member) if member.isfile() else None
        return
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            mode = entry.external_attr >> 16
            yield entry.filename, mode, None if entry.is_dir() or stat.S_ISLNK(mode) else zipped.open(entry)


def _unpack(archive: Path, folder: Path) -> None:
    room = MAX_BYTES
    for count, (name, mode, content) in enumerate(_members(archive), 1):
        relative = PureWindowsPath(name)  # which takes either kind of slash
        if relative.anchor or ".." in relative.parts:
            raise Invalid(f"{archive.name} would write outside its folder, to {name}. Don't install it.")
        data = content.read(room + 1) if content else b""
        if count > MAX_FILES or (room := room - len(data)) < 0:
            raise Invalid(f"{archive.name} holds over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB. Unpack one skill.")
        if content:
            target = folder.joinpath(*relative.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
            target.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def _cloned(source: str, scratch: Path) -> Path:
    shown, page = _PASSWORD.sub("", source), _FOLDER_PAGE.fullmatch(source)
    url, _, branch = source.partition("#")
    url, branch, inner = page.groups() if page else (url, branch, "")
    if _ARCHIVE_ENDING.search(url):
        raise Invalid(f"{shown} is an archive, not a git repository. Download it, and give the file.")
    folder = scratch / _folder_name(re.split(r"[/:]", url.rstrip("/"))[-1])
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "clone", "--quiet", "--depth=1", "--template="]
    command += [*([f"--branch={branch}"] if branch else []), "--", url, str(folder)]
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CLONE_SECONDS)
    except FileNotFoundError:
        raise Invalid("A URL needs git. Install it, or download the skill and give its folder.") from None
    except subprocess.TimeoutExpired:
        raise Invalid(f"{shown} took over {_CLONE_SECONDS} seconds. Clone it yourself, and give its folder.") from None
    if done.returncode:
        cause = _PASSWORD.sub("", done.stderr.decode(errors="replace").strip().partition("\n")[0])
        raise Invalid(f"Could not clone {shown} ({cause.removeprefix('fatal: ')}). Check the address and your access.")
    wanted = Path(os.path.realpath(folder / inner.removesuffix(FILE_NAME)))
    if not (wanted.is_relative_to(folder) and wanted.is_dir()):
        raise Invalid(f"The repository has no folder {inner}. Check the address.")
    return wanted
