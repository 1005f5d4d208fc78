"""Makes and connects the sockets of one call, whose `socket` and `connect` wait on a seccomp listener.

Letting a checked call go ahead would be unsound, as another thread could change its address or descriptor meanwhile.
So the supervisor keeps each socket that it hands out until it is connected, and connects it to its own copy of the
address. It runs in the worker, because a server with no key would take a socket that it held itself for the admin's.
"""

import ctypes
import errno
import os
import select
import socket
import struct
import threading
from contextlib import suppress

from .confine import number_of
from .destinations import Destinations
from .libc import call

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_MAX_UNCONNECTED, _MAX_CONNECTING = 128, 128
_SOCKADDR_SIZE, _GO_AHEAD = 128, 1


def _endpoint(sockaddr: bytes) -> tuple[str, int] | None:
    """None for AF_UNSPEC, which disconnects."""
    family, port = struct.unpack_from("H", sockaddr.ljust(2, b"\xff"))[0], int.from_bytes(sockaddr[2:4])
    if family == socket.AF_UNSPEC:
        return None
    if family == socket.AF_INET and len(sockaddr) >= 16:
        return socket.inet_ntop(family, sockaddr[4:8]), port
    if family == socket.AF_INET6 and len(sockaddr) >= 24:
        return socket.inet_ntop(family, sockaddr[8:24]), port
    raise OSError(errno.EAFNOSUPPORT, "not an IP address")


def _inode(pid: int, descriptor: int) -> int:
    return os.stat(f"/proc/{pid}/fd/{descriptor}").st_ino


class Supervisor:
    def __init__(self, listener: int, destinations: Destinations) -> None:
        self._listener, self._destinations = listener, destinations
        self._sockets: dict[int, socket.socket] = {}  # by inode
        self._connecting: dict[threading.Thread, socket.socket] = {}
        self.refused = False

    def serve(self) -> None:
        """Returns when the call's last process has ended."""
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        try:
            while not (events := poller.poll()[0][1]) & select.POLLHUP:
                if events & select.POLLIN:
                    with suppress(OSError):  # the caller was interrupted
                        self._handle()
        finally:
            for thread, held in self._connecting.copy().items():
                with suppress(OSError):
                    held.shutdown(socket.SHUT_RDWR)
                thread.join()
            self._sockets.clear()
            os.close(self._listener)

    def _reply(self, request: int, value: int = 0, error: int = 0, flags: int = 0) -> None:
        with suppress(OSError):
            call("ioctl", self._listener, _SEND, struct.pack("QqiI", request, value, -error, flags))

    def _handle(self) -> None:
        buffer = ctypes.create_string_buffer(_NOTIFICATION.size)
        call("ioctl", self._listener, _RECEIVE, buffer)
        request, pid, _, number, _, _, *args = _NOTIFICATION.unpack(buffer.raw)
        first, second, third = (ctypes.c_int(arg).value for arg in args[:3])
        try:
            if number == number_of("socket"):
                self._reply(request, self._open(request, first, second, third))
            elif number == number_of("listen"):  # asked only so that our copy doesn't keep the port open
                self._sockets.pop(_inode(pid, first), None)
                self._reply(request, flags=_GO_AHEAD)
            else:
                self._start_connecting(request, pid, first, args[1], third)
        except OSError as error:
            self._reply(request, error=error.errno or errno.EACCES)
        except RuntimeError:  # no thread could be started
            self._reply(request, error=errno.EAGAIN)

    def _open(self, request: int, family: int, kind: int, protocol: int) -> int:
        allowed = [(socket.SOCK_STREAM, 0), (socket.SOCK_STREAM, socket.IPPROTO_TCP)]
        if not self._destinations.public_only:  # a datagram can be sent anywhere without `connect`
            allowed += [(socket.SOCK_DGRAM, 0), (socket.SOCK_DGRAM, socket.IPPROTO_UDP)]
        if (kind & 0xF, protocol) not in allowed:
            raise OSError(errno.EPROTONOSUPPORT, "not allowed")
        made = socket.socket(family, kind, protocol)
        self._sockets[os.fstat(made.fileno()).st_ino] = made
        for oldest in list(self._sockets)[:-_MAX_UNCONNECTED]:
            self._sockets.pop(oldest, None)
        addition = struct.pack("QIIII", request, 0, made.fileno(), 0, kind & os.O_CLOEXEC)
        return call("ioctl", self._listener, _ADD_DESCRIPTOR, addition)

    def _start_connecting(self, request: int, pid: int, descriptor: int, pointer: int, length: int) -> None:
        inode = _inode(pid, descriptor)
        if (held := self._sockets.get(inode)) is None:
            raise OSError(errno.EISCONN, "connected already")
        if not 0 <= length <= _SOCKADDR_SIZE or pointer >= 2**63:
            raise OSError(errno.EINVAL, "not an address")
        if len(self._connecting) >= _MAX_CONNECTING:
            raise OSError(errno.EAGAIN, "too many at once")
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            sockaddr = os.pread(memory.fileno(), length, pointer)
        thread = threading.Thread(target=self._connect, args=(request, inode, sockaddr), daemon=True)
        self._connecting[thread] = held
        try:
            thread.start()
        except RuntimeError:
            del self._connecting[thread]
            raise

    def _connect(self, request: int, inode: int, sockaddr: bytes) -> None:
        held, error = self._connecting[threading.current_thread()], 0
        is_tcp = held.type == socket.SOCK_STREAM
        try:
            endpoint = _endpoint(sockaddr)
            if is_tcp and endpoint and not self._destinations.allows(*endpoint):
                self.refused, error = True, errno.EACCES
            else:
                call("connect", held.fileno(), sockaddr, len(sockaddr))
        except OSError as failure:
            error = max(failure.errno or 0, 0) or errno.EACCES
        if is_tcp and error in (0, errno.EINPROGRESS):
            self._sockets.pop(inode, None)  # or the connection would outlive the code's `close`
        self._reply(request, error=error)
        del self._connecting[threading.current_thread()]
