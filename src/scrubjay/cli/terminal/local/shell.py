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

from scrubjay.cli.terminal.local.secret_files import command_reads, is_secret_path, values_at_risk
from scrubjay.config.file import load_config
from scrubjay.context.known_secrets import known_secrets, secret_variables
from scrubjay.domain.errors import ConfigError, Invalid
from scrubjay.domain.home import home_folder
from scrubjay.domain.masking import SecretMask

_MAX_OUTPUT_BYTES = 50 << 20
_KEPT_BYTES = 24_000
_MASKED_BYTES = 1 << 20


def run(command: str, folder: Path, timeout: float, cancelled: Callable[[], bool]) -> str:
    """The command's output. Raises Invalid, with the output, if it fails or is stopped."""
    try:
        config = load_config(None, home_folder(os.environ))
    except ConfigError as error:
        raise Invalid(f"The command didn't run, as the config says which variables to keep from it. {error}") from None
    # What a command prints goes to the model and into the history.
    hidden = secret_variables(config, os.environ)
    # A file rather than a pipe, which a process left in the background would hold open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            executable=None if sys.platform == "win32" else shutil.which("bash"),
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in hidden},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # it can't reach the terminal, and its children end with it
        )
        try:
            problem = _wait(process, output, timeout, cancelled)
        finally:
            _end(process)
        mask = known_secrets(config, os.environ)
        if not command_reads(command, folder, is_secret_path):  # if it does, the user has agreed to that
            output.seek(0)
            mask = SecretMask(values_at_risk(folder, output.read().decode(errors="replace")), mask)
        text = _ends_of(output, mask).rstrip()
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


def _ends_of(output: IO[bytes], mask: SecretMask) -> str:
    """Far more is masked than is kept, so that no cut falls inside a secret."""

    def masked(start: int, length: int) -> bytes:
        output.seek(start)
        return mask(output.read(length).decode(errors="replace")).encode()

    size, half = os.fstat(output.fileno()).st_size, _KEPT_BYTES // 2
    head = masked(0, _MASKED_BYTES)
    if size <= _MASKED_BYTES and len(head) <= _KEPT_BYTES:
        return head.decode()
    tail = masked(size - _MASKED_BYTES, _MASKED_BYTES) if size > _MASKED_BYTES else head
    gap = f"\n[{max(size, len(head)) - _KEPT_BYTES} bytes left out]\n".encode()
    return (head[:half] + gap + tail[-half:]).decode(errors="replace")
