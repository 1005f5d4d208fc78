"""`serve --workers N`: N nodes that accept from one socket, and a parent that only keeps them running.

Uvicorn's supervisor runs only its stock server, which can't drain turns while their requests are still open. It also
leaves its workers running if it is killed, and ends them all if a replacement starts while the database is away.
"""

import json
import logging
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

from scrubjay.domain.errors import ConfigError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_MAX_BACKOFF = 10.0


class _Slot:
    """One worker, restarted when it ends. Settings go over a socket pair, to keep the database URL out of `ps`."""

    def __init__(self, listener: socket.socket, settings: dict[str, str]) -> None:
        self._listener, self._settings = listener, settings
        self._backoff = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            passed = (self._listener.fileno(), theirs.fileno())
            command = [sys.executable, "-P", "-m", "scrubjay.api.worker", *map(str, passed)]
            # In a group of its own, so that Ctrl-C reaches it once, through us.
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=passed, process_group=0)
        self._started = time.monotonic()
        self._channel.sendall(json.dumps(self._settings).encode() + b"\n")

    def wait_until_ready(self) -> str | None:
        """Returns why the worker could not start, if it couldn't."""
        try:
            with self._channel.makefile() as channel:
                problem: str | None = json.loads(channel.readline())
        except (OSError, ValueError):
            return "A worker ended while it was starting."
        return problem

    def restart_if_ended(self) -> None:
        """A worker that keeps dying, perhaps because the database is away, is started ever less often."""
        if self.process.poll() is None:
            return
        now = time.monotonic()
        if self._restart_at is None:
            self._backoff = 0.0 if now - self._started > _MAX_BACKOFF else min(2 * self._backoff + 0.5, _MAX_BACKOFF)
            self._restart_at = now + self._backoff
            cause = self.wait_until_ready() if self._has_report() else None
            log.error("Worker %d ended with status %d. %s", self.process.pid, self.process.returncode, cause or "")
            self._channel.close()
        if now >= self._restart_at:
            self._restart_at = None
            self._start()

    def _has_report(self) -> bool:
        try:
            return bool(self._channel.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError:
            return False


def supervise(
    count: int,
    listener: socket.socket,
    db: str,
    config: Path | None,
    session_key: str,
    announced: AbstractContextManager[None],
) -> None:
    slots: list[_Slot] = []
    stopping = False

    def stop(number: int, frame: object = None) -> None:
        nonlocal stopping
        stopping = True
        for slot in slots:
            slot.process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with tempfile.TemporaryDirectory(prefix="scrubjay-metrics-") as shared:
        try:
            settings = {"db": db, "config": str(config or ""), "shared": shared, "session_key": session_key}
            for _ in range(count):
                slots.append(_Slot(listener, settings))
            for slot in slots:
                if (problem := slot.wait_until_ready()) and not stopping:
                    raise ConfigError(problem)
            with announced:
                while not stopping:
                    for slot in slots:
                        slot.restart_if_ended()
                    time.sleep(_POLL_SECONDS)
        finally:
            listener.close()  # or new connections would wait, unanswered, while the workers drain
            stop(signal.SIGTERM)
            for slot in slots:
                slot.process.wait()
