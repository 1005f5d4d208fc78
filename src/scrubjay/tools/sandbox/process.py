"""The server's side of the sandbox worker (`guest.worker`), and of each child that it forks."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scrubjay.domain.text import clean
from scrubjay.tools.sandbox.usage import INTERVAL, Limits

_BOOT = "import sys; sys.path += sys.argv[1:]; from guest.worker import main; del sys.path[-2:]; main({}, {}, {}, {!r})"
_IMPORT_FROM = (Path(__file__).parent, Path(__file__).parents[3])  # the guest, and the package for the address rule
_FLOOD = 32  # a child that writes this many times the limit is killed, since discarding it costs the server too


@dataclass(frozen=True, slots=True)
class ProcessResult:
    code: int
    stdout: str
    stderr: str
    problem: str | None = None  # why it was stopped, if it didn't end by itself
    answer: bytes = b""
    refused: bool = False  # it tried to connect where it may not
    note: str = ""  # names the limit that probably made it fail


class _Child(NamedTuple):
    """Our ends of a child's descriptors. Closing `resources` closes them all, which kills the child."""

    resources: ExitStack
    lifeline: socket.socket
    channel: socket.socket
    stdout: int
    stderr: int


class _Capture:
    """Collects the first `limit` bytes from a descriptor, and counts the rest."""

    def __init__(self, descriptor: int, limit: int, stop: Callable[[str | None], None], last: bool = False) -> None:
        self._descriptor, self._limit, self._stop, self._last = descriptor, limit, stop, last
        self.data, self.total = bytearray(), 0
        os.set_blocking(descriptor, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(descriptor, self._read)

    def _read(self) -> bool:
        try:
            chunk = os.read(self._descriptor, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        self.total += len(chunk)
        self.data += chunk[: self._limit - len(self.data)]
        if self.total > self._limit * _FLOOD:
            self._stop("It was stopped because it wrote far more than the output limit.")
            return False
        if not chunk:
            self._loop.remove_reader(self._descriptor)
            if self._last:
                self._stop(None)
        return bool(chunk)

    def close(self) -> None:
        while self._read():
            pass
        self._loop.remove_reader(self._descriptor)

    @property
    def text(self) -> str:
        note = f"\n[truncated: {self.total} bytes, limit {self._limit}]" if self.total > self._limit else ""
        return clean(self.data.decode(errors="replace")) + note


def _exit_status(lifeline: list[bytes]) -> tuple[int, str | None]:
    if not lifeline:
        return -signal.SIGKILL, "The sandbox couldn't start a process. The server's log may say why."
    if len(lifeline) == 2:
        with suppress(OSError):
            os.killpg(int(lifeline[0]), signal.SIGKILL)
        return -signal.SIGKILL, "The sandbox's worker stopped while it ran."
    code = int(lifeline[2])
    return code, f"It was killed by signal {-code} ({signal.strsignal(-code)})." if code < 0 else None


class WorkerClient:
    """Starts the worker on first use, and again if it has died."""

    def __init__(self, scratch: Path, libraries: bool, confined: bool) -> None:
        self._scratch, self._libraries, self._confined = scratch.absolute(), libraries, confined
        self._started: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._spare: _Child | None = None  # forked ahead, so that the next call doesn't wait for it

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            boot = _BOOT.format(theirs.fileno(), self._libraries, self._confined, str(self._scratch))
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-X", "utf8", "-c", boot, *_IMPORT_FROM],
                env={name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH") if name in os.environ},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._started = process, ours
        return ours

    def _fork(self, descriptors: list[int]) -> None:
        if self._started:
            process, control = self._started
            with suppress(ConnectionError):
                socket.send_fds(control, [b"."], descriptors)
                return
            control.close()
            process.kill()
            process.wait()
        socket.send_fds(self._start(), [b"."], descriptors)

    def _launch(self) -> _Child:
        with ExitStack() as ours, ExitStack() as theirs:
            sockets, pipes, sent = [], [], []
            for _ in range(2):
                near, far = socket.socketpair()
                sockets.append(ours.enter_context(near))
                near.setblocking(False)
                sent.append(theirs.enter_context(far).fileno())
            for _ in range(2):
                reading, writing = os.pipe()
                ours.callback(os.close, reading)
                theirs.callback(os.close, writing)
                pipes.append(reading)
                sent.append(writing)
            self._fork(sent)
            return _Child(ours.pop_all(), sockets[0], sockets[1], pipes[0], pipes[1])

    def _take(self) -> _Child:
        spare, self._spare = self._spare, None
        # A spare can outlive its worker by a moment, and keep the worker's socket open too.
        if self._started and self._started[0].poll() is not None:
            self._started[1].close()
            self._started = None
        if spare:
            try:
                spare.channel.recv(1)
            except BlockingIOError:  # silent, so still alive
                if self._started:
                    return spare
            spare.resources.close()
        return self._launch()

    async def _watch(self, lifeline: bytearray, limits: Limits, stop: Callable[[str], None]) -> None:
        await asyncio.sleep(INTERVAL)
        while not lifeline:
            await asyncio.sleep(INTERVAL)
        pid, scratch = lifeline.decode().split()[:2]
        stop(f"It was stopped at a limit. {await limits.until_exceeded(int(pid), str(self._scratch / scratch))}")

    async def run(self, job: bytes, timeout: float, limit: int, limits: Limits) -> ProcessResult:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[str | None] = loop.create_future()

        def stop(problem: str | None) -> None:
            if not ended.done():
                ended.set_result(problem)

        stack, lifeline, channel, out, err = self._take()
        with stack:
            status = _Capture(lifeline.fileno(), 100, stop, last=True)
            answer = _Capture(channel.fileno(), limit * 16, stop)  # JSON takes up to 12 bytes for a character
            stdout, stderr = _Capture(out, limit, stop), _Capture(err, limit, stop)
            for capture in (status, answer, stdout, stderr):
                stack.callback(capture.close)
            stack.callback(loop.create_task(self._watch(status.data, limits, stop)).cancel)
            try:
                async with asyncio.timeout(timeout):
                    with suppress(ConnectionError):
                        await loop.sock_sendall(channel, job)
                    problem = await ended
            except TimeoutError:
                problem = f"It timed out after {timeout:g} seconds and was stopped."
        if self._started and not self._spare:
            with suppress(OSError):
                self._spare = self._launch()
        words = bytes(status.data).split()
        code, problem = (-signal.SIGKILL, problem) if problem else _exit_status(words)
        return ProcessResult(code, stdout.text, stderr.text, problem, bytes(answer.data), refused=words[3:] == [b"1"])

    async def close(self) -> None:
        if self._spare:
            self._spare.resources.close()
            self._spare = None
        if self._started:
            (process, control), self._started = self._started, None
            control.close()
            await asyncio.to_thread(process.wait)
