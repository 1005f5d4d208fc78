"""The admin keys of browsers that `scrubjay console` has signed in.

Each is an empty file in the home folder, so that every worker sees it end. Its name is a digest of the key and of the
server's session, so a key is worth nothing after a restart, and the file gives nothing away.
"""

import time
from contextlib import suppress
from pathlib import Path

from scrubjay.domain.keys import digest_of, new_secret, seal_of

_PREFIX = "sjb_"
_LEFTOVER_SECONDS = 30 * 86_400


class SignIns:
    def __init__(self, home: Path, session_key: str) -> None:
        self._folder, self._session_key = home / "sign-ins", session_key
        self._own = digest_of(session_key)[:16]

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._own}-{seal_of(key, self._session_key)}"

    def start(self) -> str:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for file in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if not file.name.startswith(self._own) and time.time() - file.stat().st_mtime > _LEFTOVER_SECONDS:
                    file.unlink()
        key = new_secret(_PREFIX)
        self._path(key).touch(0o600)
        return key

    def file_of(self, key: str) -> Path | None:
        """None unless the key is that of a browser which is signed in."""
        return path if key.startswith(_PREFIX) and (path := self._path(key)).exists() else None

    def end(self, key: str) -> bool:
        if path := self.file_of(key):
            path.unlink(missing_ok=True)
        return path is not None
