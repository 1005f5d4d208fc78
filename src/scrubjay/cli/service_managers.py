"""The server as a service of the user's own: a systemd unit, or a launchd agent."""

import os
import re
import shutil
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from scrubjay.domain.errors import ScrubjayError

_STOP_SECONDS = 60  # longer than running turns are given to end


def _run(*command: str) -> None:
    import subprocess

    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr or done.stdout).strip() or f"status {done.returncode}"
        raise ScrubjayError(f"`{' '.join(command)}` failed: {cause}")


class Service(ABC):
    """Each home folder has its own. A link in the home folder leads to its definition."""

    def __init__(self, home: Path, folder: Path, suffix: str) -> None:
        self.home, self.link = home, home / f"service{suffix}"
        usual = folder / f"scrubjay{suffix}"
        if self.link.is_symlink() and self.link.exists():
            self.path = Path(os.readlink(self.link))
        else:
            self.path = usual.with_stem(f"scrubjay-{zlib.crc32(bytes(home)):08x}") if usual.exists() else usual

    @abstractmethod
    def files(self, command: Sequence[str], env: Mapping[str, str]) -> dict[Path, bytes]:
        """They may hold keys."""

    @abstractmethod
    def enable(self) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def disable(self) -> None:
        """Also stops it."""


class Systemd(Service):
    def __init__(self, home: Path) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        super().__init__(home, config / "systemd" / "user", ".service")

    def files(self, command: Sequence[str], env: Mapping[str, str]) -> dict[Path, bytes]:
        def quoted(text: str, special: str) -> str:
            return '"' + re.sub(f"[{special}]", r"\\\g<0>", text) + '"'

        # The program's own path is not searched for variables, and its arguments are.
        words = [command[0], *(word.replace("$", "$$") for word in command[1:])]
        unit = [
            "[Unit]",
            "Description=Scrubjay",
            "\n[Service]",
            "ExecStart=" + " ".join(quoted(word, r'\\"') for word in words),
            f"WorkingDirectory={self.home}",
            f"EnvironmentFile={self.home / 'service.env'}",
            f"StandardOutput=append:{self.home / 'server.log'}",
            *("UMask=0077", "Restart=on-failure", "RestartSec=5"),
            *("KillMode=mixed", f"TimeoutStopSec={_STOP_SECONDS}"),
            "\n[Install]",
            "WantedBy=default.target\n",
        ]
        variables = "".join(name + "=" + quoted(value, r'\\"`$') + "\n" for name, value in env.items())
        return {
            self.path: os.fsencode("\n".join(unit).replace("%", "%%")),
            self.home / "service.env": os.fsencode(variables),
        }

    def enable(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self.path.name)

    def start(self) -> None:
        _run("systemctl", "--user", "start", self.path.name)

    def disable(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self.path.name)


class Launchd(Service):
    def __init__(self, home: Path) -> None:
        super().__init__(home, Path.home() / "Library" / "LaunchAgents", ".plist")
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.path.stem}"

    def files(self, command: Sequence[str], env: Mapping[str, str]) -> dict[Path, bytes]:
        import plistlib

        log = str(self.home / "server.log")
        job = {
            "Label": self.path.stem,
            "ProgramArguments": list(command),
            "WorkingDirectory": str(self.home),
            "EnvironmentVariables": dict(env),
            "StandardOutPath": log,
            "StandardErrorPath": log,
            "Umask": 0o077,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": _STOP_SECONDS,
        }
        return {self.path: plistlib.dumps(job)}

    def enable(self) -> None:
        _run("launchctl", "enable", self._target)

    def start(self) -> None:
        self.disable()  # launchd reads the file only when it loads the job
        _run("launchctl", "bootstrap", self._domain, str(self.path))

    def disable(self) -> None:
        with suppress(ScrubjayError):  # it was not loaded
            _run("launchctl", "bootout", self._target)


def service_manager(home: Path) -> Service | None:
    if sys.platform == "win32":
        return None
    return Launchd(home) if shutil.which("launchctl") else Systemd(home) if shutil.which("systemctl") else None


def installed_service(home: Path) -> Service | None:
    service = service_manager(home)
    return service if service and service.link.exists() else None
