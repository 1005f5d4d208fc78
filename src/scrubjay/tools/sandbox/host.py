"""The sandbox as the rest of the server sees it."""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from scrubjay.domain.errors import Forbidden, Invalid, NotSupported
from scrubjay.domain.records import Json, Value
from scrubjay.domain.text import parse_json
from scrubjay.tools.sandbox.grants import Access, Grant, around, hidden_paths, real, system_grants
from scrubjay.tools.sandbox.guest.confine import landlock_version
from scrubjay.tools.sandbox.packages import Packages
from scrubjay.tools.sandbox.process import Exit, Worker
from scrubjay.tools.settings import ToolSettings


class Answer(Value, frozen=True):
    text: str
    ok: bool = True
    blocks: dict[str, str] = {}  # new values, by label
    data: str | None = None  # the returned value as JSON, if the job asked for it


def answer_of(done: Exit) -> Answer:
    """What a Python job came to. The child is not trusted, so its answer is checked like any input."""
    if done.problem:
        return Answer(done.problem, ok=False)
    try:
        return msgspec.convert(parse_json(done.answer), Answer)
    except (Invalid, msgspec.ValidationError):
        return Answer(f"Its process ended with status {done.code} and no result.", ok=False)


class Sandbox:
    def __init__(self, home: Path, settings: ToolSettings) -> None:
        self._settings, self._on_loopback = settings.sandbox, settings.on_loopback
        self._private = (home, *settings.private_paths)
        self._packages = Packages(home.absolute() / "tool-packages")
        # Importing Pydantic and asyncio takes longer than a call, and having them makes every fork slower.
        self._plain, self._with_libraries = (Worker(home / "tool-scratch", warm) for warm in (False, True))
        shared = settings.on_loopback if self._settings.shared_tmp is None else self._settings.shared_tmp
        self._tmp = {"/tmp", os.environ.get("TMPDIR") or "/tmp"} if shared else set()
        self._slots = asyncio.Semaphore(self._settings.max_running)

    @cached_property
    def confined(self) -> bool:
        return self._settings.confine and landlock_version() > 0

    @property
    def warning(self) -> str | None:
        """What the server says at start."""
        if self.confined:
            return None
        cause = "this system lacks Linux's Landlock" if self._settings.confine else "[sandbox] confine is off"
        return f"Tool code is not confined, as {cause}. It can read the server's files, so only admins may add it."

    def check_model_code(self, admin: bool = True) -> None:
        """Whoever can talk to an agent can steer the code that its model writes."""
        if not self.confined and not admin:
            raise Forbidden("This server can't confine code, so only an admin key's turns may run it.")
        if not self.confined and self._settings.confine and not self._on_loopback:
            raise Forbidden("This system can't confine code. To run it regardless, set confine = false in [sandbox].")

    @cached_property
    def _hidden(self) -> list[str]:
        return hidden_paths(self._private)

    @cached_property
    def _system_grants(self) -> list[Grant]:
        return system_grants(self._hidden)

    def _grants(self, workspace: Path | None, read: Sequence[Path], tmp: bool) -> list[Grant]:
        wanted: list[tuple[str | Path, Access]] = [(path, "read") for path in self._settings.read]
        wanted += [(path, "read") for path in read]
        wanted += [(path, "write") for path in (*self._settings.write, *(self._tmp if tmp else ()))]
        grants = [grant for path, access in wanted for grant in around(real(path), access, self._hidden)]
        if workspace and (own := real(workspace)) != real(self._private[0]):
            # A declared workspace is hidden from everyone but its own agent.
            grants += around(own, "write", [path for path in self._hidden if path != own])
        return self._system_grants + grants

    async def run(
        self,
        task: Json,
        workspace: Path | None,
        env: Mapping[str, str],
        *,
        timeout: float | None = None,
        read: Sequence[Path] = (),
        requirements: Sequence[str] = (),
        libraries: bool = False,
        tmp: bool = False,
    ) -> Exit:
        """Runs one task of `guest.child`. Cancelling kills it.

        `libraries` says that it uses Pydantic or asyncio, and `tmp` that it may share the system's temporary folder.
        """
        settings = self._settings
        if os.name != "posix":
            raise NotSupported("Running tool code needs Linux or macOS. On Windows, use WSL.")
        if not settings.network and not self.confined:
            raise Forbidden("[sandbox] network is off, and tool code can't be kept from the network unless confined.")
        packages = await self._packages.provide(requirements) if requirements else None
        try:
            if workspace:
                workspace.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Invalid(f"The agent's workspace can't be made: {error.strerror}.") from None
        path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        readable = [*read, packages] if packages else read
        job = {
            "task": task,
            "env": {"PATH": path, "LANG": os.environ.get("LANG", "C.UTF-8"), **settings.env, **env},
            "cwd": workspace and real(workspace),
            "packages": packages and str(packages),
            "grants": self._grants(workspace, readable, tmp) if self.confined else None,
            "network": settings.network,
            "memory": settings.memory_mb << 20,
            "max_text": settings.max_output_bytes,
        }
        # A preloaded Pydantic would hide the version that the requirements ask for.
        worker = self._with_libraries if libraries and not packages else self._plain
        line = json.dumps(job).encode() + b"\n"  # msgspec refuses a path whose name is not UTF-8
        async with self._slots:
            return await worker.run(line, min(timeout or settings.timeout, settings.timeout), settings.max_output_bytes)

    async def shell(
        self,
        command: str,
        workspace: Path,
        env: Mapping[str, str] | None = None,
        *,
        timeout: float | None = None,
        read: Sequence[Path] = (),
    ) -> Exit:
        """Runs a command in `workspace`. It may also read and run what is under the paths `read`."""
        self.check_model_code()
        task = {"argv": [shutil.which("bash") or "sh", "-c", command]}
        done = await self.run(task, workspace, env or {}, timeout=timeout, read=read)
        return Exit(done.code, done.stdout, done.stderr, answer_of(done).text) if done.answer else done

    async def close(self) -> None:
        await asyncio.gather(self._packages.close(), self._plain.close(), self._with_libraries.close())
