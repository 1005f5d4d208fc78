"""Runs commands in the user's shell environment, in the foreground or as background jobs."""

import atexit
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from scrubjay.cli.terminal.local.secret_files import command_reads, is_secret_path, values_at_risk
from scrubjay.config.file import load_config
from scrubjay.config.stored_keys import read_keys
from scrubjay.context.known_secrets import known_secrets, secret_variables
from scrubjay.domain.errors import ConfigError, Invalid
from scrubjay.domain.home import home_folder
from scrubjay.domain.masking import SecretMask

_MAX_OUTPUT_BYTES = 50 << 20
_MASKED_BYTES = 1 << 20
_LIVE_BYTES = 8000
# Python would hold its output back until the end, and `git status` would write to the repository.
_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "GIT_OPTIONAL_LOCKS": "0"}


class Command:
    def __init__(self, line: str, folder: Path) -> None:
        try:
            home = home_folder(os.environ)
            config, stored = load_config(None, home), [("key", key) for key in read_keys(home).values()]
        except ConfigError as error:
            problem = f"The command didn't run, as the config says which variables to keep from it. {error}"
            raise Invalid(problem) from None
        self.line, self._folder, self._mask = line, folder, known_secrets(config, os.environ, *stored)
        self._reported = 0  # bytes of output
        # What a command prints goes to the model and into the history.
        hidden = secret_variables(config, os.environ)
        # A file rather than a pipe, which a process left in the background would hold open.
        descriptor, name = tempfile.mkstemp()
        self._output = open(name, "rb")  # noqa: SIM115
        with suppress(PermissionError):  # Windows keeps a file that is open
            os.unlink(name)
        with open(descriptor, "wb") as output:
            self._process = subprocess.Popen(
                line,
                shell=True,
                executable=None if sys.platform == "win32" else shutil.which("bash"),
                cwd=folder,
                env=_ENVIRONMENT | {name: value for name, value in os.environ.items() if name not in hidden},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # it can't reach the terminal, and its children end with it
            )

    def wait(self, timeout: float, cancelled: Callable[[], bool], show: Callable[[str], None] | None = None) -> str:
        """Until it ends or is stopped. Returns what went wrong, if anything. `show` gets the output's end so far."""
        deadline, shown = time.monotonic() + timeout, 0
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return f"Exit status {status}." if (status := self._process.wait(0.05)) else ""
                if cancelled():
                    return "The user stopped the command."
                if time.monotonic() > deadline:
                    return f"Stopped after {timeout:g} seconds."
                if (size := self._size()) > _MAX_OUTPUT_BYTES:
                    return f"Stopped after {_MAX_OUTPUT_BYTES >> 20} MiB of output."
                if show and size > shown:
                    show(self._mask(self._text(max(size - _LIVE_BYTES, 0), shown := size)))
        finally:
            self.stop()

    def stop(self) -> None:
        if self._process.poll() is None:
            if sys.platform == "win32":
                self._process.kill()
            else:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self._output.close()

    def new_output(self, limit: int, running: bool = False) -> str:
        """What it has printed since the last call. Past `limit` bytes, a little of the start and more of the end."""
        start, end, mask = self._reported, self._size(), self._mask
        if running:  # only whole lines, as half a secret would not be masked
            self._output.seek(start)
            end = start + self._output.read(end - start).rfind(b"\n") + 1
        self._reported = end
        if not command_reads(self.line, self._folder, is_secret_path):  # if it does, the user has agreed to that
            mask = SecretMask(values_at_risk(self._folder, self._text(0, end)), mask)
        # Far more is masked than is kept, so that no cut falls inside a secret.
        head = tail = mask(self._text(start, min(start + _MASKED_BYTES, end))).encode()
        if end - start > _MASKED_BYTES:
            tail = mask(self._text(end - _MASKED_BYTES, end)).encode()
        elif len(head) <= limit:
            return head.decode().rstrip()
        gap = f"\n[{max(end - start, len(head)) - limit} bytes left out]\n".encode()
        return (head[: limit // 4] + gap + tail[limit // 4 - limit :]).decode(errors="replace").rstrip()

    def _size(self) -> int:
        return os.fstat(self._output.fileno()).st_size

    def _text(self, start: int, end: int) -> str:
        self._output.seek(start)
        return self._output.read(end - start).decode(errors="replace")


def run(
    line: str, folder: Path, timeout: float, limit: int, cancelled: Callable[[], bool], show: Callable[[str], None]
) -> str:
    """The command's output. Raises Invalid, with the output, if it fails or is stopped."""
    with closing(Command(line, folder)) as command:
        problem = command.wait(timeout, cancelled, show)
        text = command.new_output(limit)
    if problem:
        raise Invalid(f"{text}\n{problem}".lstrip("\n"))
    return text or "(no output)"


class Job:
    """A command in the background. It ends with this process at the latest."""

    def __init__(self, line: str, folder: Path) -> None:
        self.command, self.status = Command(line, folder), "Still running."
        self._stopping, self.ended = threading.Event(), threading.Event()
        atexit.register(self.command.stop)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        problem = self.command.wait(math.inf, self._stopping.is_set)
        self.status = "Stopped." if self._stopping.is_set() else problem or "Finished."
        self.ended.set()

    def stop(self) -> None:
        self._stopping.set()
        self.ended.wait()

    def report(self, limit: int) -> str:
        running = not self.ended.is_set()
        status = "Still running." if running else self.status
        return f"{self.command.new_output(limit, running)}\n{status}".lstrip("\n")
