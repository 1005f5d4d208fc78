"""What the client remembers between starts: one file to a server, shared by all terminals."""

import json
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrubjay.cli.client import Json, segment
from scrubjay.cli.output import note
from scrubjay.cli.terminal.local.files import write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock


class State:
    """The user's entries, and those of one folder. `server` is a URL, or None for the home folder's own server."""

    def __init__(self, home: Path, server: str | None, folder: Path) -> None:
        key = server.partition("://")[2] if server else "@home"  # whose port may differ from start to start
        self.path = home / "terminal" / f"{segment(key)[:200]}.json"
        self._folder = str(folder)

    @cached_property
    def lock(self) -> "BaseFileLock":
        """Re-entrant. Its import is slow, so a start that changes nothing never takes it."""
        from filelock import FileLock

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.path.with_suffix(".lock"))

    def read(self) -> tuple[Json, Json]:
        """The user's entries (agent, pins) and the folder's (agent, conversation, pins, allow, undone)."""
        data = self._load()
        return data["user"], data["folders"].get(self._folder, {})

    def remember(self, agent_id: str, conversation_id: str) -> None:
        user, folder = self.read()
        current = {"agent": agent_id, "conversation": conversation_id}
        if user.get("agent") != agent_id or not current.items() <= folder.items():
            with self.change() as (user, folder):
                user["agent"] = agent_id
                folder.update(current)

    def pins(self) -> list[str]:
        user, folder = self.read()
        return list(dict.fromkeys([*folder.get("pins", ()), *user.get("pins", ())]))

    def pin(self, agent_id: str, local: bool = False) -> None:
        with self.change() as (user, folder):
            entries = folder if local else user
            entries["pins"] = list(dict.fromkeys([*entries.get("pins", ()), agent_id]))

    def unpin(self, agent_id: str) -> None:
        with self.change() as both:
            for entries in both:
                entries["pins"] = [pin for pin in entries.get("pins", ()) if pin != agent_id]

    @contextmanager
    def change(self) -> Iterator[tuple[Json, Json]]:
        with self.lock:
            data = self._load()
            yield data["user"], data["folders"].setdefault(self._folder, {})
            write_atomically(self.path, json.dumps(data, indent=1).encode(), mode=0o600)

    @contextmanager
    def claim(self, conversation: str) -> Iterator[bool]:
        """False while another terminal has a turn there. A claim ends with its process, however that ends."""
        if sys.platform == "win32":
            yield True
            return
        import fcntl

        with open(self.path.with_suffix(".turns"), "ab") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, zlib.crc32(conversation.encode()))
            except (BlockingIOError, PermissionError):
                claimed = False
            else:
                claimed = True
            yield claimed

    def _load(self) -> Json:
        if (data := self._parse()) is not None:
            return data
        with self.lock:
            if (data := self._parse()) is not None:  # another terminal has just dealt with it
                return data
            aside = self.path.replace(self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}"))
            note(f"The saved state was damaged. It was set aside as {aside}.")
        return {"user": {}, "folders": {}}

    def _parse(self) -> Json | None:
        try:
            data: Json = json.loads(self.path.read_bytes())
            return data if all(map(_well_formed, [data["user"], *data["folders"].values()])) else None
        except FileNotFoundError:
            return {"user": {}, "folders": {}}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None


def _well_formed(entries: dict[str, Any]) -> bool:
    return all(
        isinstance(value, list) and all(isinstance(item, str) for item in value)
        if key in ("pins", "allow")
        else isinstance(value, str)
        for key, value in entries.items()
    )
