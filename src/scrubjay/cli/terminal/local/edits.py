"""A log on disk of the file edits of a folder's latest turns, for /diff and /undo."""

import base64
import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scrubjay.cli.terminal.local import files
from scrubjay.domain.errors import Invalid
from scrubjay.domain.home import make_private_folder

KEPT_TURNS = 20


class Edit(NamedTuple):
    path: Path  # with links resolved
    before: bytes | None  # None if the edit made the file
    after: bytes
    new_folders: int = 0  # how many of its parents the edit made


class Undone(NamedTuple):
    restored: list[Path]
    kept: list[Path]  # they have changed since the edit


class EditLog:
    """One folder for each turn, with one file for each edit."""

    def __init__(self, home: Path, folder: Path) -> None:
        self._root = home / "terminal" / "edits" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]
        self._turn: Path | None = None

    def begin_turn(self) -> None:
        self._turn = None

    def record(self, path: Path, before: bytes | None, after: bytes) -> None:
        """Called before the edit, so that a crash leaves none unrecorded."""
        if self._turn is None:
            self._turn = self._root / f"{time.time_ns():020}"
            for old in sorted(self._root.glob("*"))[: 1 - KEPT_TURNS]:
                shutil.rmtree(old, ignore_errors=True)
        make_private_folder(self._turn)
        texts = [None if data is None else base64.b64encode(data).decode() for data in (before, after)]
        entry = json.dumps([str(path), *texts, sum(not parent.exists() for parent in path.parents)])
        files.write_atomically(self._turn / f"{len(os.listdir(self._turn)):06}.json", entry.encode(), mode=0o600)

    def latest(self) -> list[Edit]:
        """The edits of the last turn that made any. Those that follow each other in one file count as one."""
        edits: list[Edit] = []
        for _, edit in self._entries():
            earlier = next((each for each in reversed(edits) if each.path == edit.path), None)
            if earlier and earlier.after == edit.before:
                edits[edits.index(earlier)] = earlier._replace(after=edit.after)
            else:
                edits.append(edit)
        return edits

    def undo(self) -> Undone:
        """Takes back the latest turn's edits. Those to a file that has changed since stay in the log."""
        entries, kept = self._entries(), set[Path]()
        for entry, edit in reversed(entries):
            if edit.path not in kept and _take_back(edit):
                entry.unlink()
            else:
                kept.add(edit.path)
        return Undone(sorted({edit.path for _, edit in entries} - kept), sorted(kept))

    def drop_latest(self) -> bool:
        """False if there is no turn left."""
        entries = self._latest_files()
        for entry in entries:
            entry.unlink()
        return bool(entries)

    def _latest_files(self) -> list[Path]:
        turns = (sorted(turn.glob("*.json")) for turn in sorted(self._root.glob("*"), reverse=True))
        return next(filter(None, turns), [])

    def _entries(self) -> list[tuple[Path, Edit]]:
        return [(entry, _read(entry)) for entry in self._latest_files()]


def _read(entry: Path) -> Edit:
    try:
        path, before, after, new_folders = json.loads(entry.read_bytes())
        return Edit(
            Path(path), None if before is None else base64.b64decode(before), base64.b64decode(after), new_folders
        )
    except (ValueError, TypeError):
        raise Invalid(f"{entry} is damaged. `/undo skip` drops that turn's edits from the log.") from None


def _take_back(edit: Edit) -> bool:
    path = edit.path
    try:
        current = files.read_bytes(path) if os.path.lexists(path) else None
    except Invalid:  # no longer a file, or far larger
        return False
    if current == edit.before:
        return True
    if current != edit.after or Path(os.path.realpath(path)) != path:
        return False
    if edit.before is not None:
        files.write_atomically(path, edit.before)
        return True
    path.unlink()
    with suppress(OSError):  # it holds something else by now
        for parent in path.parents[: edit.new_folders]:
            parent.rmdir()
    return True
