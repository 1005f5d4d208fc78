"""Gives the calling process its own view of the files: read-only but for its grants, with private temporary folders.

Landlock decides what can be opened, but lets a process change any of its user's modes and dates. A read-only mount
doesn't.
"""

import os
import stat
import struct
from collections.abc import Sequence
from contextlib import suppress

from .libc import call

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_NEW_USERS_AND_MOUNTS = 0x10000000 | 0x20000
_CWD, _CLONE, _NO_FOLLOW, _EMPTY_PATH, _RECURSIVE = -100, 1, 0x100, 0x1000, 0x8000
_FROM_DESCRIPTOR = 4
_READ_ONLY_AND_UNSHARED = struct.pack("QQQQ", 1, 0, 1 << 18, 0)
_WRITABLE = struct.pack("QQQQ", 0, 1, 0, 0)


def enter() -> None:
    """Moves to new namespaces, as the same user, where every mount is read-only."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", _NEW_USERS_AND_MOUNTS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())
    call("syscall", _MOUNT_SETATTR, _CWD, b"/", _RECURSIVE, _READ_ONLY_AND_UNSHARED, 32)
    null = os.open(os.devnull, os.O_RDONLY)  # the inherited one is on a writable mount
    os.dup2(null, 0)
    os.close(null)


def are_allowed() -> bool:
    """Tried in a child, since some systems refuse only after the step that can't be undone."""
    if (pid := os.fork()) == 0:
        try:
            enter()
            _bind("/usr", "/usr", writable=False)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def _bind(source: str, target: str, writable: bool) -> None:
    tree = call("syscall", _OPEN_TREE, _CWD, os.fsencode(source), _CLONE | _NO_FOLLOW | _RECURSIVE)
    try:
        mode = os.fstat(tree).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            return
        for depth in (0, _RECURSIVE) if writable else ():
            with suppress(PermissionError):  # what is read-only for the server stays so
                call("syscall", _MOUNT_SETATTR, tree, b"", _EMPTY_PATH | depth, _WRITABLE, 32)
        if not os.path.lexists(target):
            (os.mkdir if stat.S_ISDIR(mode) else os.mknod)(target)
        call("syscall", _MOVE_MOUNT, tree, b"", _CWD, os.fsencode(target), _FROM_DESCRIPTOR)
    finally:
        os.close(tree)


def _within(path: str, folder: str) -> bool:
    return path.startswith(folder + "/")


def _make_mount_point(target: str, cover: str, made: set[str]) -> None:
    """Makes a folder under a cover, and notes the ones that are new."""
    if target != cover and not os.path.lexists(target):
        _make_mount_point(os.path.dirname(target), cover, made)
        os.mkdir(target)
        made.add(target)


def arrange(grants: Sequence[tuple[str, str]], private: Sequence[str], scratch: str, cwd: str) -> None:
    """Makes the grants writable again, and covers each `private` folder with a new one, empty but for grants."""
    writable = {path for path, access in grants if access == "write"} | {scratch}
    granted = {path for path, access in grants if access == "read"} | writable
    _bind(scratch, scratch, writable=True)
    covers = {folder: os.path.join(scratch, "." + os.path.basename(folder)) for folder in private}
    for cover in covers.values():
        os.mkdir(cover)
    made: set[str] = set()
    for path in sorted({*granted, cwd}):
        target, covered = path, next((folder for folder in covers if _within(path, folder)), None)
        if covered:
            target = covers[covered] + path.removeprefix(covered)
            _make_mount_point(os.path.dirname(target) if path in granted else target, covers[covered], made)
        elif path == scratch:
            continue
        if path in writable or (covered and path in granted and not any(_within(path, each) for each in writable)):
            with suppress(FileNotFoundError, PermissionError):
                _bind(path, target, path in writable)
    for folder in made:
        os.chmod(folder, 0o500)  # what the code wrote there would seem saved, and be lost
    for folder in sorted(covers, key=lambda folder: _within(scratch, folder)):  # the one that hides `scratch` is last
        _bind(covers[folder], folder, writable=False)
