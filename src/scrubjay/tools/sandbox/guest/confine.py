"""Confines the calling process and its descendants for good: Landlock for files, seccomp for sockets."""

import ctypes
import errno
import os
import signal
import socket
import stat
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Literal

from .libc import call

Network = Literal["off", "open", "supervised"]

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": ~_MAKE_DEVICES}
_SCOPE_SOCKETS_AND_SIGNALS = 3
_PR_SET_PDEATHSIG, _PR_GET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 21, 36, 38
_SET_FILTER, _NEW_LISTENER = 1, 8
_MSG_FASTOPEN = 0x20000000
_IPV6_ROUTING_OPTIONS = [6, 57]

_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_CALLS = {
    "socket": (41, 198),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "bind": (49, 200),
    "listen": (50, 201),
    "socketpair": (53, 199),
    "setsockopt": (54, 208),
    "truncate": (76, 45),
    "setpgid": (109, 154),
    "setsid": (112, 157),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "fallocate": (285, 47),
    "prlimit64": (302, 261),
    "sendmmsg": (307, 269),
    "seccomp": (317, 277),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _ASK, _PRETEND = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENY, _UNSUPPORTED = _PRETEND | errno.EPERM, _PRETEND | errno.EOPNOTSUPP


def number_of(name: str) -> int:
    return _CALLS[name][_MACHINES.index(os.uname().machine)]


@cache
def landlock_version() -> int:
    """0 if this system can't confine a process."""
    if sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32:
        with suppress(OSError):
            call("prctl", _PR_GET_SECCOMP, 0, 0, 0, 0)
            return call("syscall", _CREATE_RULESET, None, 0, 1)
    return 0


def die_with_parent() -> None:
    if sys.platform == "linux":
        call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def adopt_orphans() -> None:
    """Some systems let a process read the memory of its descendants only."""
    if sys.platform == "linux":
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _restrict_files(grants: Iterable[tuple[str, str]]) -> None:
    version = landlock_version()
    handled = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    attributes = struct.pack("QQQ", handled, 0, _SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in grants:
        try:
            # Paths arrive resolved, so a link here was planted since, and must grant nothing.
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(target).st_mode)
        if rights := _RIGHTS[access] & (handled if is_folder else handled & _FILE_RIGHTS):
            call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
        os.close(target)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _op(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, operand)


def _only(argument: int, allowed: list[int], mask: int = 0xFFFFFFFF, then: int = _ALLOW) -> list[bytes]:
    tests = [_op(_IF_EQUAL, value, len(allowed) - at) for at, value in enumerate(allowed)]
    return [_op(_LOAD, 16 + 8 * argument), _op(_AND, mask), *tests, _op(_RETURN, _DENY), _op(_RETURN, then)]


def _supervised(listen: bool) -> dict[str, list[bytes]]:
    """Rules that leave `connect` as the one way to open a TCP connection, and hand it to the supervisor."""
    allow, deny = _op(_RETURN, _ALLOW), _op(_RETURN, _DENY)
    # A routing header sends packets to another address first.
    routing = [_op(_IF_EQUAL, option, 2 - at) for at, option in enumerate(_IPV6_ROUTING_OPTIONS)]
    is_ipv6 = [_op(_LOAD, 24), _op(_IF_EQUAL, socket.IPPROTO_IPV6, 0, 3)]
    return {
        "socket": _only(0, [socket.AF_INET, socket.AF_INET6], then=_ASK),
        "connect": [_op(_RETURN, _ASK)],
        "sendto": _only(3, [0], _MSG_FASTOPEN),
        "sendmsg": _only(2, [0], _MSG_FASTOPEN),
        "sendmmsg": _only(3, [0], _MSG_FASTOPEN),
        "setsockopt": [*is_ipv6, _op(_LOAD, 32), *routing, allow, deny],
        "userfaultfd": [deny],  # it could stall the supervisor's read of an address
        **({"listen": [_op(_RETURN, _ASK)]} if listen else {"bind": [deny], "listen": [deny]}),
    }


def _filter(network: Network, listen: bool) -> bytes:
    deny, pretend = [_op(_RETURN, _DENY)], [_op(_RETURN, _PRETEND)]
    rules = {
        # Never a Unix socket: PostgreSQL and Docker trust whoever connects as the server's user.
        "socket": _only(0, [socket.AF_INET, socket.AF_INET6] if network == "open" else []),
        "socketpair": _only(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], mask=0xF),  # datagrams can go anywhere
        "io_uring_setup": deny,  # it opens sockets without a system call
        "prlimit64": _only(0, [0]),
        "fallocate": [_op(_RETURN, _UNSUPPORTED)],  # it fills a disk faster than its use is measured
        # Every descendant stays in the process group that is killed when the call ends.
        "setpgid": pretend,
        "setsid": pretend,
        **dict.fromkeys(("add_key", "request_key", "keyctl"), deny),
        **({"truncate": deny} if landlock_version() < 3 else {}),
        **(_supervised(listen) if network == "supervised" else {}),
    }
    machine = _MACHINES.index(os.uname().machine)
    program = [_op(_LOAD, 4), _op(_IF_EQUAL, _AUDIT_ARCH[machine], 1), *deny]
    program += [_op(_LOAD, 0), _op(_IF_AT_LEAST, 0x40000000, 0, 1), *deny]  # the x32 numbering
    for name, body in rules.items():
        program += [_op(_IF_EQUAL, _CALLS[name][machine], 0, len(body)), *body]
    return b"".join([*program, _op(_RETURN, _ALLOW)])


def _install(code: bytes, flags: int) -> int:
    buffer = ctypes.create_string_buffer(code, len(code))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    return call("syscall", number_of("seccomp"), _SET_FILTER, flags, program)


def confine(grants: Iterable[tuple[str, str]], network: Network, listen: bool) -> int | None:
    """Each grant is a path and "list", "read" or "write". Raises OSError unless all of it took effect.

    Returns the listener for a supervisor. Where the system gives none, the network is off.
    """
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files([*grants, (f"/proc/{os.getpid()}", "read")])
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # for a server that runs as root
    if network == "supervised":
        with suppress(OSError):  # a process can have one listener, and some containers have taken it
            return _install(_filter(network, listen), _NEW_LISTENER)
        network = "off"
    _install(_filter(network, listen), 0)
    return None
