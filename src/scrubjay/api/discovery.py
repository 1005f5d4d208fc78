"""Tells clients where the server that owns the home folder is, and `scrubjay backup` where its files are.

`server.json` is private, as it may hold a key.
"""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from scrubjay.domain.home import home_folder, store_address
from scrubjay.store.connect import printable

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1


@contextmanager
def announced(url: str, db: str | None, config: Path | None, key: str | None) -> Iterator[None]:
    """The first server owns the home folder. A later one takes it over when that one ends, however it ends."""
    home = home_folder(os.environ)
    db = printable(store_address(os.environ, db))
    file = config and os.path.abspath(os.path.expanduser(config))
    server_file = _ServerFile(home, json.dumps({"url": url, "pid": os.getpid(), "db": db, "config": file, "key": key}))
    ended = threading.Event()

    def retry() -> None:
        while not ended.wait(_RETRY_SECONDS) and not server_file.publish():
            pass

    with ExitStack() as cleanup:
        cleanup.callback(server_file.withdraw)
        log.info("Scrubjay is listening on %s", url)
        if not server_file.publish():
            log.warning("Another server owns %s. Until it ends, commands reach this one only with --url.", home)
            waiting = threading.Thread(target=retry, daemon=True)
            waiting.start()
            cleanup.callback(waiting.join)
            cleanup.callback(ended.set)
        yield


class _ServerFile:
    def __init__(self, home: Path, text: str) -> None:
        self._path, self._text = home / "server.json", text
        self._lock = FileLock(home / "server.lock", thread_local=False)

    def publish(self) -> bool:
        """False while another server owns the folder. A folder that can't be written gets no file."""
        try:
            self._lock.acquire(timeout=0)
            draft = self._path.with_suffix(".draft")
            draft.unlink(missing_ok=True)
            draft.touch(0o600)
            draft.write_text(self._text)
            draft.replace(self._path)
        except OSError as error:
            return not isinstance(error, Timeout)
        return True

    def withdraw(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                self._path.unlink()
            self._lock.release()
