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

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": ~_MAKE_DEVICES}
_SCOPE_SOCKETS_AND_SIGNALS = 3
_PR_SET_PDEATHSIG, _PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 21, 22, 38

_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_CALLS = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "truncate": (76, 45),
    "setpgid": (109, 154),
    "setsid": (112, 157),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "prlimit64": (302, 261),
    "io_uring_setup": (425, 425),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _PRETEND, _DENY = 0x7FFF0000, 0x00050000, 0x00050000 | errno.EPERM


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(name: str, *args: int | bytes | None) -> int:
    result: int = getattr(_libc(), name)(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}({args[0]!r}): {os.strerror(ctypes.get_errno())}")
    return result


@cache
def landlock_version() -> int:
    """0 if this system can't confine a process."""
    if sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32:
        with suppress(OSError):
            _call("prctl", _PR_GET_SECCOMP, 0, 0, 0, 0)
            return _call("syscall", _CREATE_RULESET, None, 0, 1)
    return 0


def die_with_parent() -> None:
    if sys.platform == "linux":
        _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def _restrict_files(grants: Iterable[tuple[str, str]]) -> None:
    version = landlock_version()
    handled = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    attributes = struct.pack("QQQ", handled, 0, _SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in grants:
        try:
            # Paths arrive resolved, so a link here was planted since, and must grant nothing.
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(target).st_mode)
        if rights := _RIGHTS[access] & (handled if is_folder else handled & _FILE_RIGHTS):
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
        os.close(target)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _op(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, operand)


def _only(argument: int, allowed: list[int], mask: int = 0xFFFFFFFF) -> list[bytes]:
    tests = [_op(_IF_EQUAL, value, len(allowed) - at) for at, value in enumerate(allowed)]
    return [_op(_LOAD, 16 + 8 * argument), _op(_AND, mask), *tests, _op(_RETURN, _DENY), _op(_RETURN, _ALLOW)]


def _filter(network: bool) -> bytes:
    deny, pretend = [_op(_RETURN, _DENY)], [_op(_RETURN, _PRETEND)]
    rules = {
        # Never a Unix socket: PostgreSQL and Docker trust whoever connects as the server's user.
        "socket": _only(0, [socket.AF_INET, socket.AF_INET6] if network else []),
        "socketpair": _only(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], mask=0xF),  # datagrams can go anywhere
        "io_uring_setup": deny,  # it opens sockets without a system call
        "prlimit64": _only(0, [0]),
        # Every descendant stays in the process group that is killed when the call ends.
        "setpgid": pretend,
        "setsid": pretend,
        **dict.fromkeys(("add_key", "request_key", "keyctl"), deny),
        **({"truncate": deny} if landlock_version() < 3 else {}),
    }
    machine = _MACHINES.index(os.uname().machine)
    program = [_op(_LOAD, 4), _op(_IF_EQUAL, _AUDIT_ARCH[machine], 1), *deny]
    program += [_op(_LOAD, 0), _op(_IF_AT_LEAST, 0x40000000, 0, 1), *deny]  # the x32 numbering
    for name, body in rules.items():
        program += [_op(_IF_EQUAL, _CALLS[name][machine], 0, len(body)), *body]
    return b"".join([*program, _op(_RETURN, _ALLOW)])


def confine(grants: Iterable[tuple[str, str]], network: bool) -> None:
    """Each grant is a path and "list", "read" or "write". Raises OSError unless all of it took effect."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files([*grants, (f"/proc/{os.getpid()}", "read")])
    _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # for a server that runs as root
    code = _filter(network)
    buffer = ctypes.create_string_buffer(code, len(code))
    _call("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)), 0, 0)
