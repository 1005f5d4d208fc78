"""The workspaces that requests have named. They are in no config, so a file in the home folder lists them."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from scrubjay.tools.sandbox.grants import real


class NamedWorkspaces:
    def __init__(self, home: Path) -> None:
        self._file = home / "named-workspaces"
        self._known: set[Path] = set()

    def existing(self) -> list[str]:
        """Read each time, as other processes add to it."""
        with suppress(OSError):
            return [path for path in map(os.fsdecode, self._file.read_bytes().split(b"\0")) if os.path.isdir(path)]
        return []

    def add(self, folder: Path) -> None:
        if folder not in self._known:
            with suppress(OSError, ValueError):
                if (path := real(folder)) not in self.existing():
                    with open(self._file, "ab", opener=partial(os.open, mode=0o600)) as file:
                        file.write(os.fsencode(path) + b"\0")
                self._known.add(folder)
