"""Where Scrubjay keeps its files."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from scrubjay.domain.errors import ConfigError

SCOPES_FOLDER = "scopes"
_WRITTEN = ("workspace", "workspace-*", "tool-packages", "tool-scratch", "models", "terminal", "server.log*")


def expanded(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser() if os.fspath(path).startswith("~") else Path(path)  # Path drops a leading ./
    except RuntimeError:
        raise ConfigError(f"{path}: no home folder is known for {Path(path).parts[0]}. Give the full path.") from None


def database_file(path: Path) -> Path:
    """Refuses, before anything is made or moved, a path that SQLite can't keep a store at."""
    try:
        str(path).encode()
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigError(f"{path} can't be used as a database: it is not a file.")
    except FileNotFoundError:
        pass
    except UnicodeEncodeError:
        raise ConfigError(f"{path} can't be used as a database: its name is not UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"{path} can't be used as a database: {error.strerror}.") from error
    return path


def home_folder(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("SCRUBJAY_HOME"):
        return expanded(chosen).absolute()
    from platformdirs import user_data_path

    try:
        return user_data_path("scrubjay", appauthor=False)
    except RuntimeError:  # as in a container that runs under a bare user id
        raise ConfigError("No home folder is known for this user. Set SCRUBJAY_HOME.") from None


def scope_folder(home: Path, scope_id: str) -> Path:
    """What agents write in a scope that is not their home scope. It is made at the first write."""
    return home / SCOPES_FOLDER / scope_id


def make_private_folder(folder: Path) -> None:
    """Like `mkdir -p`, with every new folder closed to other users."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def replace_durably(draft: Path, target: Path) -> None:
    """A rename that a power cut can't take back."""
    draft.replace(target)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_durably(path: Path, data: bytes, mode: int) -> None:
    """A crash leaves the old content or the new. A link stays, and the file that it names is replaced."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(path.name + ".new")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        replace_durably(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def close_to_others(home: Path, workspaces: Iterable[Path]) -> None:
    """For what was made in a home folder that others can enter. The folder itself may have other uses, and stays."""
    if not home.stat().st_mode & 0o077:
        return
    ours = (path for pattern in _WRITTEN for path in home.glob(pattern))
    for path in (*ours, *(folder for folder in workspaces if home in folder.parents)):
        with suppress(OSError):
            if (mode := path.lstat().st_mode) & 0o077 and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode) & ~0o077)


def is_file_address(address: str) -> bool:
    return address != ":memory:" and "://" not in address


def store_address(environ: Mapping[str, str], chosen: str | os.PathLike[str] | None = None) -> str:
    """A URL, `:memory:`, or a file's absolute path."""
    address = os.fspath(chosen or environ.get("SCRUBJAY_DB") or home_folder(environ) / "scrubjay.db")
    return str(expanded(address).absolute()) if is_file_address(address) else address
