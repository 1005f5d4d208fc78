"""Writes the config file and the stored keys together, one writer at a time, in a way that can be undone."""

import stat
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from scrubjay.config.editor import save_config
from scrubjay.config.file import Config, read_text
from scrubjay.config.stored_keys import read_keys, store_keys, with_keys
from scrubjay.domain.errors import ConfigError, Conflict
from scrubjay.domain.home import make_private_folder, write_durably

KeyChanges = Mapping[str, str | None]  # by the variable's name; None removes a key

LOCK_WAIT_SECONDS = 40  # set-up holds the lock while a new channel connects


def lock_config(home: Path, wait: float = LOCK_WAIT_SECONDS) -> ExitStack:
    """Waits for other commands and server processes. Hold it from reading the file until the change is in force."""
    from filelock import FileLock, Timeout

    held = ExitStack()
    try:
        make_private_folder(home)
        held.enter_context(FileLock(home / "config.lock", wait, 0o600, thread_local=False))
    except Timeout:
        raise Conflict("Another change of the config is still being applied. Try again.") from None
    except OSError as error:
        raise ConfigError(f"Can't write in {home}: {error.strerror}.") from error
    return held


def save_change(config: Config, keys: KeyChanges, home: Path) -> ExitStack:
    """Writes what differs. Closing the result puts both files back."""
    path, old_keys = config.path, read_keys(home)
    old_bytes = path.read_bytes() if path.exists() else None
    with ExitStack() as undo:
        if keys and with_keys(old_keys, keys) != old_keys:
            store_keys(home, keys)
            undo.callback(store_keys, home, {name: old_keys.get(name) for name in keys})
        if config.text != ("" if old_bytes is None else read_text(path)):
            save_config(config)
            undo.callback(_put_back, path, old_bytes)
        return undo.pop_all()


def _put_back(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
    else:
        write_durably(path, content, stat.S_IMODE(path.stat().st_mode))
