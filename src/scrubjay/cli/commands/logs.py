"""Show the log of the background server."""

import os
import sys
import time
from argparse import ArgumentParser
from collections import deque
from contextlib import suppress
from pathlib import Path

from scrubjay.cli.command import command
from scrubjay.cli.output import note, say
from scrubjay.cli.terminal.options import positive
from scrubjay.domain.home import home_folder


def configure(parser: ArgumentParser) -> None:
    command(parser, logs)
    parser.add_argument("-n", "--lines", type=positive, default=50, metavar="N", help="the last N lines (default: 50)")
    parser.add_argument("-f", "--follow", action="store_true", help="go on showing new lines, until Ctrl-C")


def logs(lines: int, follow: bool) -> None:
    path = home_folder(os.environ) / "server.log"
    if not path.exists():
        note(f"There is no {path} yet. A server that you start with `scrubjay serve` logs to its own stderr.")
    position = _show(path, (0, 0), min(lines, sys.maxsize))
    while follow:
        time.sleep(0.2)
        position = _show(path, position, None)


def _show(path: Path, position: tuple[int, int], last: int | None) -> tuple[int, int]:
    """Prints the whole lines after `position`, an inode and an offset, and returns the new one."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        found = os.fstat(file.fileno())
        file.seek(position[1] if found.st_ino == position[0] and position[1] <= found.st_size else 0)
        lines = deque(file, last)
        unfinished = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        for line in lines:
            say(line.decode(errors="replace").rstrip("\r\n"))
        sys.stdout.flush()
        return found.st_ino, file.tell() - len(unfinished)
    return position
