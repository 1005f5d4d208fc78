"""Measures the disk space and the processes that a running call uses.

The kernel's limits fall short: the one on size is for each file, and the one on processes doesn't bind root.
"""

import asyncio
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

_BLOCK = 4096  # what an empty file counts for
INTERVAL = 0.05


def _space(status: os.stat_result) -> int:
    return max(status.st_blocks * 512, _BLOCK)


def folder_size(folder: str, limit: int = 2**62, changed_since: float = 0) -> int:
    """Stops counting past `limit`. An unreadable folder could hold anything, so it counts as over the limit."""
    total, pending, seen = 0, [folder], set()
    while pending and total <= limit:
        current = pending.pop()
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
                        if status.st_ctime >= changed_since and status.st_ino not in seen:
                            seen.add(status.st_ino)
                            total += _space(status)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            if not changed_since:
                return limit + 1
    return total


def _members(group: int) -> Iterator[tuple[str, int]]:
    """The pid and the number of threads of each process in the group."""
    with suppress(FileNotFoundError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.getpgid(int(pid)) == group:
                    yield pid, len(os.listdir(f"/proc/{pid}/task"))


def _task_count(group: int) -> int:
    return sum(threads for _, threads in _members(group))


def _last_pid() -> int:
    with suppress(OSError), open("/proc/loadavg", "rb") as file:
        return int(file.read().split()[4])
    return 0


def _deleted_size(pids: Iterable[str]) -> int:
    """The size of files that were deleted but are still open."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    status = os.stat(f"/proc/{pid}/fd/{descriptor}")
                    if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                        found[status.st_dev, status.st_ino] = _space(status)
    return sum(found.values())


@dataclass(frozen=True, slots=True)
class Limits:
    processes: int
    disk: int  # bytes
    workspace: str | None
    changed_since: float  # older files of the workspace don't count
    used: int  # by the workspace, as the call began

    @property
    def disk_note(self) -> str:
        return f"Tool code may use {self.disk >> 20} MB of disk. Delete files, or raise disk_mb in [sandbox]."

    @property
    def process_note(self) -> str:
        return f"Tool code may run {self.processes} processes and threads. For more, raise max_processes in [sandbox]."

    def _measure(self, group: int, scratch: str) -> str | None:
        limit = max(self.disk, self.used + (1 << 20))  # a call must be able to clear a workspace that is too full
        size = folder_size(scratch, limit) + _deleted_size(pid for pid, _ in _members(group))
        if self.workspace:
            size += folder_size(self.workspace, limit, self.changed_since)
        return self.disk_note if size > limit else None

    async def until_exceeded(self, group: int, scratch: str) -> str:
        """Waits until the process group exceeds a limit, and returns the note for that limit."""
        count, counted_at, next_measure = self.processes + 1, 0, time.monotonic() + 3 * INTERVAL
        measuring: asyncio.Task[str | None] | None = None
        began = 0.0
        while True:
            # Counting reads all of /proc, so it waits until the system has given out enough pids to matter.
            if count + abs((last := _last_pid()) - counted_at) > self.processes:
                count, counted_at = await asyncio.to_thread(_task_count, group), last
                if count > self.processes:
                    return self.process_note
            now = time.monotonic()
            if measuring and measuring.done():
                if note := measuring.result():
                    return note
                measuring, next_measure = None, now + 3 * (now - began)  # a large workspace is measured less often
            elif not measuring and now >= next_measure:
                measuring, began = asyncio.create_task(asyncio.to_thread(self._measure, group, scratch)), now
            await asyncio.sleep(INTERVAL)
