"""Marks a process and its descendants as ones that a server with no key must not take for its user.

The mark is a hard limit on file locks. Linux no longer enforces that limit, but children inherit it, only a privileged
process can raise it, and `/proc/PID/limits` shows it.
"""

import re
import sys

_RLIMIT_LOCKS = 10  # the `resource` module has no name for it
_MARK = 2**31 - 1
_HARD_LIMIT = re.compile(rb"^Max file locks +\S+ +(\S+)", re.MULTILINE)


def mark_process() -> None:
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
        if not 0 <= hard <= _MARK:
            resource.setrlimit(_RLIMIT_LOCKS, (_MARK, _MARK))


def is_marked(limits: bytes) -> bool:
    """`limits` is the text of `/proc/PID/limits`. A lower limit counts too, since any process can lower its own."""
    found = _HARD_LIMIT.search(limits)
    return not found or (found[1] != b"unlimited" and int(found[1]) <= _MARK)
