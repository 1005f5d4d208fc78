"""Notices that the config's files have been saved, and keeps the reason why they could not be applied."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from scrubjay.domain.errors import ConfigError, ScrubjayError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.4

Stamps = list[tuple[int, ...] | None]


def stamps(paths: Sequence[Path]) -> Stamps:
    return [_stamp(path) for path in paths]


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class ConfigWatcher:
    """Polls, which also works through links, mounts and editors that replace the file."""

    def __init__(
        self, paths: Sequence[Path], read_at: Stamps, apply: Callable[[], Awaitable[None]], tried: Callable[[], None]
    ) -> None:
        """`read_at` are the stamps from before the files were first read. `tried` follows any reload, good or bad."""
        self._paths, self._read_at, self._apply = paths, read_at, apply
        self._tried = tried
        self._lock = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self.problem: str | None = None

    @property
    def is_behind(self) -> bool:
        return stamps(self._paths) != self._read_at

    async def reload(self) -> None:
        """Raises ConfigError if the files are wrong. The last good config then stays in force."""
        async with self._lock:
            read_at = stamps(self._paths)
            try:
                await self._apply()
            except ConfigError as error:
                self._read_at, self.problem = read_at, str(error)
                log.error("The last good config stays in force. %s", error)
                raise
            finally:
                self._tried()
            self._read_at, self.problem = read_at, None

    def start(self) -> None:
        self._task = asyncio.create_task(self._watch(), name="config watcher")

    async def close(self) -> None:
        if self._task:
            async with self._lock:
                self._task.cancel()
            await asyncio.wait([self._task])

    async def _watch(self) -> None:
        previous = self._read_at
        while True:
            await asyncio.sleep(POLL_SECONDS)
            found = stamps(self._paths)
            # Only once it has stopped changing: a file that is half written may be valid too.
            if found == previous != self._read_at:
                try:
                    with suppress(ScrubjayError):  # if the database was away, the next pass tries again
                        await self.reload()
                except Exception as error:
                    log.exception("The config could not be applied")
                    self._read_at, self.problem = found, f"Internal error ({type(error).__name__}). See the log."
            previous = found
