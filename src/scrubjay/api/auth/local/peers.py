"""Tells whether a connection comes from the server's own OS user or root, and not from tool code or a server.

Tool code runs under the server's uid, so the uid is not enough. The process that holds the socket must also lack the
mark that every Scrubjay server and sandbox puts on itself and on all that it starts.
"""

import asyncio
import os
import socket
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from scrubjay.api.auth.local.socket_owner import socket_owner
from scrubjay.tools.sandbox.guest.mark import is_marked

_MAX_RECENT = 8  # processes
_SLICE_SECONDS = 0.002  # how long a search holds the event loop at a time
_TCP_CLOSE = b"\x07"


def _descriptors(process: int) -> Iterator[int]:
    """Newest first, as a rule. Nothing is listed until the first is asked for."""
    folder = os.open("fd", os.O_RDONLY, dir_fd=process)
    try:
        names = os.listdir(folder)
    finally:
        os.close(folder)
    yield from map(int, reversed(names))


def _find_link(process: int, descriptors: Iterable[int], target: str) -> int | None:
    for descriptor in descriptors:
        with suppress(FileNotFoundError):
            if os.readlink(f"fd/{descriptor}", dir_fd=process) == target:
                return descriptor
    return None


def _all_pids() -> Iterator[int]:
    yield from (int(name) for name in reversed(os.listdir("/proc")) if name.isdecimal())


class Processes:
    """Finds the process that holds a socket. A client that connects again is found at once."""

    def __init__(self) -> None:
        self._recent: dict[int, int] = {}  # the descriptor last found in each process, the latest process last

    async def unmarked_holds(self, inode: int) -> bool:
        pause_at = time.monotonic() + _SLICE_SECONDS
        for pid in chain(reversed(list(self._recent)), _all_pids()):
            with suppress(OSError):  # it has ended, or it may not be inspected
                if (limits := self._limits_if_holder(pid, inode)) is not None:
                    return not is_marked(limits)
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE_SECONDS
        return False

    def _limits_if_holder(self, pid: int, inode: int) -> bytes | None:
        # Both reads go through one descriptor, so that they are of one process even if its pid is used again.
        process = os.open(f"/proc/{pid}", os.O_RDONLY)
        try:
            if os.fstat(process).st_uid != os.geteuid():
                return None
            last = self._recent.get(pid)
            likely = range(last, last + 4) if last else ()
            found = _find_link(process, chain(likely, _descriptors(process)), f"socket:[{inode}]")
            if found is None:
                return None
            others = [each for each in self._recent.items() if each[0] != pid]
            self._recent = dict([*others, (pid, found)][-_MAX_RECENT:])
            with open("limits", "rb", 0, opener=lambda name, flags: os.open(name, flags, dir_fd=process)) as limits:
                return limits.read()
        finally:
            os.close(process)


class Peer:
    """The other end of one connection. It is looked up when a request first needs it, and only once."""

    def __init__(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._trusted: bool | None = None

    async def is_trusted(self, processes: Processes) -> bool:
        if self._trusted is None:
            self._trusted = await self._look_up(processes)
        return self._trusted

    async def _look_up(self, processes: Processes) -> bool:
        if sys.platform != "linux" or self._transport.is_closing():
            return False
        client, server, ours = map(self._transport.get_extra_info, ("peername", "sockname", "socket"))
        owner = socket_owner(client[:2], server[:2]) if client and server else None
        # After a reset, the same two addresses may already belong to somebody else's connection.
        if owner is None or ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == _TCP_CLOSE:
            return False
        if owner.uid == os.geteuid():
            return await processes.unmarked_holds(owner.inode)
        return owner.uid == 0


class PeerProtocol(HttpToolsProtocol):
    """Gives each request its connection's `Peer`, as `scope["state"]["peer"]`."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = {"peer": Peer(transport)}
