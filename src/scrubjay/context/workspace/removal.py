"""Removes folders that tool code has written to."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from scrubjay.domain.errors import Conflict


def remove_folders(folders: Iterable[Path]) -> None:
    """Skips those that don't exist. Code may have left links in them, and folders that nobody may enter. Blocks."""
    for folder in filter(Path.exists, folders):
        try:
            folder.chmod(0o700)
            for parent, names, _ in os.walk(folder):
                for inner in (Path(parent, name) for name in names):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
            shutil.rmtree(folder)
        except OSError as error:
            raise Conflict(f"{folder} could not be removed: {error.strerror}.") from error
