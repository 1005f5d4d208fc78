"""The process that `supervisor.py` starts for each worker. Its arguments are two inherited descriptors."""

import json
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from scrubjay.api.server import ParentProcess, run_node
from scrubjay.domain.errors import ConfigError


def main(listener_fd: int, channel_fd: int) -> None:
    listener, channel = socket.socket(fileno=listener_fd), socket.socket(fileno=channel_fd)
    for inherited in (listener, channel):
        inherited.set_inheritable(False)
    with channel.makefile() as incoming:
        settings = json.loads(incoming.readline())

    def report(problem: str | None = None) -> None:
        channel.sendall(json.dumps(problem).encode() + b"\n")

    def end_with_parent() -> None:
        """If the parent is killed, its workers drain and end too, and don't keep the port for ever."""
        try:
            channel.recv(1)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        config = Path(settings["config"]) if settings["config"] else None
        parent = ParentProcess(os.getppid(), Path(settings["shared"]), settings["session_key"], report)
        run_node(listener, settings["db"], config, parent)
    except ConfigError as error:
        report(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
