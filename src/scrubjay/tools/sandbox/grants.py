"""Which paths confined code may use. Whatever is not granted is refused."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

Access = Literal["list", "read", "write"]
Grant = tuple[str, Access]

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not all of /etc and /proc: a service's environment file and the server's command line are there.
_SYSTEM_FILES = """
    /etc/alternatives /etc/ca-certificates /etc/fonts /etc/gai.conf /etc/gitconfig /etc/group /etc/host.conf /etc/hosts
    /etc/java* /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/nsswitch.conf /etc/os-release /etc/passwd
    /etc/pki/ca-trust /etc/pki/tls/certs /etc/protocols /etc/python3* /etc/R /etc/resolv.conf /etc/services
    /etc/ssl/cert.pem /etc/ssl/certs /etc/ssl/openssl.cnf /etc/timezone /dev/random /dev/urandom /proc/cpuinfo
    /proc/loadavg /proc/meminfo /proc/stat /proc/uptime /sys/devices/system/cpu
"""
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full")
_COMPANIONS = ("", "-wal", "-shm", "-journal", ".key", ".key.new", ".lock")


def real(path: str | Path) -> str:
    return os.path.realpath(os.path.expanduser(path))


def hidden_paths(paths: Iterable[Path]) -> list[str]:
    """The paths, and the files that a database keeps beside itself."""
    return [real(name + suffix) for path in paths for name in {str(path), real(path)} for suffix in _COMPANIONS]


def around(path: str, access: Access, hidden: Sequence[str]) -> Iterator[Grant]:
    """Grants `path` except its hidden entries. Landlock has no deny rule, so each other entry gets a grant."""
    if path in hidden:
        return
    folder = path.rstrip("/") + "/"
    if not (inside := [each for each in hidden if each.startswith(folder)]):
        yield path, access
        return
    if not any(map(os.path.isdir, inside)):  # the right to list reaches every folder below
        yield path, "list"
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from around(entry.path, access, inside)


class NamedWorkspaces:
    """The workspaces that requests have named. They are in no config, so a file in the home folder lists them."""

    def __init__(self, home: Path) -> None:
        self._file = home / "named-workspaces"
        self._known: set[Path] = set()

    def existing(self) -> list[str]:
        """Read each time, as other processes add to it."""
        with suppress(OSError):
            return [path for path in map(os.fsdecode, self._file.read_bytes().split(b"\0")) if os.path.isdir(path)]
        return []

    def add(self, folder: Path) -> None:
        if folder not in self._known:
            with suppress(OSError, ValueError):
                if (path := real(folder)) not in self.existing():
                    with open(self._file, "ab", opener=partial(os.open, mode=0o600)) as file:
                        file.write(os.fsencode(path) + b"\0")
                self._known.add(folder)


def system_grants(hidden: Sequence[str]) -> list[Grant]:
    """Programs, libraries and the few settings that they need."""
    on_path = [each for each in os.get_exec_path() if os.path.isabs(each) and each.rstrip("/").endswith("bin")]
    files = [match for pattern in _SYSTEM_FILES.split() for match in glob.glob(pattern)]
    pythons = [
        os.path.join(prefix, part) for prefix in (sys.prefix, sys.base_prefix) for part in ("bin", "lib", "lib64")
    ]
    wanted = [*_PROGRAMS, *pythons, os.path.join(sys.prefix, "pyvenv.cfg"), *on_path, *files]
    readable = sorted({real(path) for path in wanted if os.path.exists(path)})
    outermost = [path for path in readable if not any(path.startswith(other + "/") for other in readable)]
    # What lies in a hidden folder, as a Python installed in the home folder does, needs a grant of its own.
    outermost += [path for path in readable if any(path.startswith(each + "/") for each in hidden)]
    grants = [grant for path in outermost for grant in around(path, "read", hidden)]
    return [*grants, *((device, "write") for device in _DEVICES)]
