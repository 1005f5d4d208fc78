"""Asks Linux who owns the other end of a TCP connection within this machine."""

import socket
import struct
import sys
from pathlib import Path
from typing import NamedTuple

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_NO_COOKIE = b"\xff" * 8
_CONNECTED = (1, 4, 5)  # ESTABLISHED, and the two states of a socket that has only finished sending
_V4_IN_V6 = bytes(10) + b"\xff\xff"


class Owner(NamedTuple):
    uid: int
    inode: int


class _Entry(NamedTuple):
    state: int
    uid: int
    inode: int


def _packed(address: Address) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, address[0])


def _from_netlink(client: Address, server: Address) -> _Entry | None:
    """See sock_diag(7). The kernel has answered by the time that `send` returns."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    query = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, 0xFFFFFFFF)
    query += struct.pack("!HH16s16sI8s", client[1], server[1], _packed(client), _packed(server), 0, _NO_COOKIE)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.sendto(struct.pack("=IHHII", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query, (0, 0))
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if struct.unpack_from("=H", reply, 4)[0] != _SOCK_DIAG_BY_FAMILY:
        return None
    return _Entry(*struct.unpack_from("=xB62xII", reply, 16))


def _as_listed(address: Address, prefix: bytes) -> str:
    words = struct.iter_unpack("=I", prefix + _packed(address))
    return "".join(f"{word:08X}" for (word,) in words) + f":{address[1]:04X}"


def _from_tables(client: Address, server: Address) -> _Entry | None:
    """Slower, but there where netlink is not: a kernel may lack it, and a service's unit may forbid it."""
    tables = [("tcp6", b"")] if ":" in client[0] else [("tcp", b""), ("tcp6", _V4_IN_V6)]
    for name, prefix in tables:
        try:
            table = Path("/proc/net", name).read_text()
        except OSError:
            continue
        if rest := table.partition(f": {_as_listed(client, prefix)} {_as_listed(server, prefix)} ")[2]:
            fields = rest.split(maxsplit=7)
            return _Entry(int(fields[0], 16), int(fields[4]), int(fields[6]))
    return None


def socket_owner(client: Address, server: Address) -> Owner | None:
    """The owner of the socket at `client`. None for one that was closed, which Linux lists as root's with no inode."""
    entry = _from_netlink(client, server) or _from_tables(client, server)
    # For a connection that is gone, netlink answers with whatever listens on the client's port.
    return Owner(entry.uid, entry.inode) if entry and entry.inode and entry.state in _CONNECTED else None
