"""Runs an agent's command in the user's shell environment."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from scrubjay.domain.errors import Invalid

_MAX_OUTPUT_BYTES = 50 << 20
_KEPT_BYTES = 24_000
# What a command prints goes to the model and into the history, so it doesn't get the keys to either.
_KEYS = {"SCRUBJAY_API_KEY", "SCRUBJAY_SECRET_KEY", "LETTA_SERVER_PASSWORD", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"}


def run(command: str, folder: Path, timeout: float, cancelled: Callable[[], bool]) -> str:
    """The command's output. Raises Invalid, with the output, if it fails or is stopped."""
    # A file rather than a pipe, which a process left in the background would hold open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            executable=None if sys.platform == "win32" else shutil.which("bash"),
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in _KEYS},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # it can't reach the terminal, and its children end with it
        )
        try:
            problem = _wait(process, output, timeout, cancelled)
        finally:
            _end(process)
        text = _ends_of(output).rstrip()
    if problem:
        raise Invalid(f"{text}\n{problem}".lstrip("\n"))
    return text or "(no output)"


def _wait(process: "subprocess.Popen[bytes]", output: IO[bytes], timeout: float, cancelled: Callable[[], bool]) -> str:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            return f"Exit status {status}." if (status := process.wait(0.05)) else ""
        if cancelled():
            return "The user stopped the command."
        if time.monotonic() > deadline:
            return f"Stopped after {timeout:g} seconds."
        if os.fstat(output.fileno()).st_size > _MAX_OUTPUT_BYTES:
            return f"Stopped after {_MAX_OUTPUT_BYTES >> 20} MiB of output."


def _end(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        if sys.platform == "win32":
            process.kill()
        else:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _ends_of(output: IO[bytes]) -> str:
    size = os.fstat(output.fileno()).st_size
    output.seek(0)
    if size <= _KEPT_BYTES:
        return output.read(size).decode(errors="replace")
    head = output.read(_KEPT_BYTES // 2)
    output.seek(size - _KEPT_BYTES // 2)
    gap = f"\n[{size - _KEPT_BYTES} bytes left out]\n".encode()
    return (head + gap + output.read(_KEPT_BYTES // 2)).decode(errors="replace")
