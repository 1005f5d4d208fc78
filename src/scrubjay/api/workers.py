"""`serve --workers N`: N nodes that accept from one socket, and a parent that only keeps them running.

Uvicorn's supervisor runs only its stock server, which can't drain turns while their requests are still open. It also
leaves its workers running if it is killed, and ends them all if a replacement starts while the database is away.
"""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from scrubjay.domain.errors import ConfigError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_LONGEST_PAUSE = 10.0


class _Slot:
    """One worker, and its successors. Orders go over a socket pair, which keeps the database's URL out of `ps`."""

    def __init__(self, listener: socket.socket, orders: dict[str, str | None]) -> None:
        self._listener, self._orders = listener, orders
        self._pause = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            passed = (self._listener.fileno(), theirs.fileno())
            command = [sys.executable, "-P", "-m", __name__, *map(str, passed)]
            # In a group of its own, so that Ctrl-C reaches it once, through us.
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=passed, process_group=0)
        self._started = time.monotonic()
        self._line.sendall(json.dumps(self._orders).encode() + b"\n")

    def wait_until_ready(self) -> str | None:
        """Returns why the worker could not start, if it couldn't."""
        try:
            with self._line.makefile() as line:
                problem: str | None = json.loads(line.readline())
        except (OSError, ValueError):
            return "A worker ended while it was starting."
        return problem

    def revive(self) -> None:
        """A worker that keeps dying, perhaps because the database is away, is started ever less often."""
        if self.process.poll() is None:
            return
        now = time.monotonic()
        if self._restart_at is None:
            self._pause = 0.0 if now - self._started > _LONGEST_PAUSE else min(2 * self._pause + 0.5, _LONGEST_PAUSE)
            self._restart_at = now + self._pause
            cause = self.wait_until_ready() if self._has_news() else None
            log.error("Worker %d ended with status %d. %s", self.process.pid, self.process.returncode, cause or "")
            self._line.close()
        if now >= self._restart_at:
            self._restart_at = None
            self._start()

    def _has_news(self) -> bool:
        try:
            return bool(self._line.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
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
            orders = {"db": db, "config": str(config) if config else None, "shared": shared, "session_key": session_key}
            for _ in range(count):
                slots.append(_Slot(listener, orders))
            for slot in slots:
                if (problem := slot.wait_until_ready()) and not stopping:
                    raise ConfigError(problem)
            with announced:
                while not stopping:
                    for slot in slots:
                        slot.revive()
                    time.sleep(_POLL_SECONDS)
        finally:
            listener.close()  # or new connections would wait, unanswered, while the workers drain
            stop(signal.SIGTERM)
            for slot in slots:
                slot.process.wait()


def _when_closed(line: socket.socket, act: Callable[[], None]) -> None:
    def wait() -> None:
        try:
            line.recv(1)
        finally:
            act()

    threading.Thread(target=wait, daemon=True).start()


def _work(listener_fd: int, line_fd: int) -> None:
    from scrubjay.api.server import Worker, run_node

    listener, line = socket.socket(fileno=listener_fd), socket.socket(fileno=line_fd)
    for inherited in (listener, line):
        inherited.set_inheritable(False)
    with line.makefile() as incoming:
        orders = json.loads(incoming.readline())

    def report(problem: str | None = None) -> None:
        line.sendall(json.dumps(problem).encode() + b"\n")

    # If the parent is killed, its workers drain and end too, and don't keep the port for ever.
    _when_closed(line, lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        config = orders["config"] and Path(orders["config"])
        worker = Worker(os.getppid(), Path(orders["shared"]), orders["session_key"], report)
        run_node(listener, orders["db"], config, worker)
    except ConfigError as error:
        report(str(error))
        sys.exit(1)


if __name__ == "__main__":
    _work(*map(int, sys.argv[1:]))
