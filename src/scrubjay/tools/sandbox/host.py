"""The sandbox as the rest of the server sees it."""

import asyncio
import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from scrubjay.domain.errors import Forbidden, Invalid, NotSupported
from scrubjay.domain.home import make_private_folder
from scrubjay.domain.records import DEFAULT_PROJECT, Json, Value
from scrubjay.domain.text import parse_json
from scrubjay.store.keys import project_has_keys
from scrubjay.tools.ready import Invocation
from scrubjay.tools.sandbox.grants import Access, Grant, around, hidden_paths, real, system_grants
from scrubjay.tools.sandbox.guest.confine import landlock_version
from scrubjay.tools.sandbox.network import network_rules
from scrubjay.tools.sandbox.packages import Packages
from scrubjay.tools.sandbox.process import Exit, Worker
from scrubjay.tools.sandbox.usage import Limits, folder_size
from scrubjay.tools.sandbox.workspaces import NamedWorkspaces
from scrubjay.tools.settings import ToolSettings

_TEMPORARY = ("/dev/shm", "/tmp")
_TMP_DENIED = re.compile(r"Permission denied: '/tmp/|/tmp/\S*: Permission denied")
_TMP_NOTE = "Tool code can't use the machine's /tmp. Use the folder in TMPDIR, or set shared_tmp = true in [sandbox]."
_TOO_LARGE = re.compile("File too large|File size limit exceeded|EFBIG")
_NO_PROCESS = re.compile(r"BlockingIOError: .Errno 11|fork: .*Resource temp|Cannot fork|can't start new thread")
_PRIVATE_NOTE = "This code may reach only public addresses. The admin can add others to allow_private in [sandbox]."
_DATABASE_NOTE = "Tool code can't reach the server's database, nor its port at another private address."


class Answer(Value, frozen=True):
    text: str
    ok: bool = True
    blocks: dict[str, str] = {}  # new values, by label
    data: str | None = None  # the returned value as JSON, if the job asked for it


def answer_of(done: Exit) -> Answer:
    """What a Python job came to. The child is not trusted, so its answer is checked like any input."""
    try:
        answer = Answer(done.problem, ok=False) if done.problem else msgspec.convert(parse_json(done.answer), Answer)
    except (Invalid, msgspec.ValidationError):
        answer = Answer(f"Its process ended with status {done.code} and no result.", ok=False)
    return Answer(f"{answer.text}\n{done.note}", ok=False) if done.note and not answer.ok else answer


def _note(done: Exit, limits: Limits, public_only: bool) -> str:
    """The system's own errors don't say which setting is behind them."""
    if done.refused:
        return _PRIVATE_NOTE if public_only else _DATABASE_NOTE
    said = done.stderr[-2000:] + done.answer[:2000].decode(errors="replace")
    if done.code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ) or _TOO_LARGE.search(said):
        return limits.disk_note
    if _NO_PROCESS.search(said):
        return limits.process_note
    return _TMP_NOTE if _TMP_DENIED.search(said) else ""


class Sandbox:
    def __init__(self, home: Path, settings: ToolSettings) -> None:
        self._settings, self._on_loopback = settings.sandbox, settings.on_loopback
        self._tool_settings = settings
        self._private = (home, *settings.private_paths)
        self._packages = Packages(home.absolute() / "tool-packages")
        # Importing Pydantic and asyncio takes longer than a call, and having them makes every fork slower.
        self._plain, self._with_libraries = (
            Worker(home / "tool-scratch", warm, self.confined) for warm in (False, True)
        )
        self._tmp = {"/tmp", os.environ.get("TMPDIR") or "/tmp"} if self._settings.shared_tmp else set()
        self._sizes: dict[str, tuple[float, int]] = {}  # of workspaces that are slow to measure, and until when
        self.named_workspaces = NamedWorkspaces(home)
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

    async def is_public_only(self, call: Invocation) -> bool:
        """For code that a model wrote. A key can instruct any agent of its project, also for the admin's turns."""
        if not self.confined:
            return False  # `check_model_code` lets only the admin get here
        return call.run is None or call.run.options.public_only or await project_has_keys(call.store)

    @cached_property
    def _hidden(self) -> list[str]:
        return hidden_paths(self._private)

    @cached_property
    def _system_grants(self) -> list[Grant]:
        return system_grants(self._hidden)

    def _files(self, workspace: Path | None, read: Sequence[Path], tmp: bool) -> Json:
        """A job's grants, and the temporary folders that it gets its own of."""
        if not self.confined:
            return {"grants": None}
        given: list[tuple[str | Path, Access]] = [(path, "read") for path in self._settings.read]
        given += [(path, "write") for path in (*self._settings.write, *(self._tmp if tmp else ()))]
        wanted = [(real(path), access) for path, access in given]
        granted = {path for path, _ in wanted}
        named = [path for path in self.named_workspaces.existing() if path not in granted] if wanted else []
        grants = [grant for path, access in wanted for grant in around(path, access, self._hidden + named)]
        grants += [grant for path in read for grant in around(real(path), "read", self._hidden)]
        if (own := workspace and real(workspace)) and own != real(self._private[0]):
            # A declared workspace is hidden from everyone but its own agent.
            grants += around(own, "write", [path for path in self._hidden if path != own])
        private = [
            folder for folder in map(real, _TEMPORARY) if folder not in {own, *granted} and os.path.isdir(folder)
        ]
        return {"grants": self._system_grants + grants, "private": private}

    async def _limits(self, workspace: str | None) -> Limits:
        """Outside the home folder a workspace holds its owner's files too, so only what the call changes counts."""
        processes, disk = self._settings.max_processes, self._settings.disk_mb << 20
        if not (workspace and workspace.startswith(real(self._private[0]) + "/")):
            return Limits(processes, disk, workspace, changed_since=time.time() - 0.02, used=0)
        until, used = self._sizes.pop(workspace, (0, 0))
        if (began := time.monotonic()) > until:
            used = await asyncio.to_thread(folder_size, workspace)
            took = time.monotonic() - began
            until = began + 10 * took if took > 0.05 and used < disk else 0
        if until:
            self._sizes[workspace] = until, used
        return Limits(processes, disk, workspace, changed_since=0, used=used)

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
        project: str = DEFAULT_PROJECT,
        public_only: bool = False,
    ) -> Exit:
        """Runs one task of `guest.child`. Cancelling kills it.

        `libraries` says that it uses Pydantic or asyncio, and `tmp` that it may share the system's temporary folder.
        With `public_only` it reaches no private address but those granted to `project`.
        """
        settings = self._settings
        if os.name != "posix":
            raise NotSupported("Running tool code needs Linux or macOS. On Windows, use WSL.")
        if not settings.network and not self.confined:
            raise Forbidden("[sandbox] network is off, and tool code can't be kept from the network unless confined.")
        if public_only and not self.confined:
            raise Forbidden("This server can't confine code, so it runs only the tools that the admin saved.")
        packages = await self._packages.provide(requirements) if requirements else None
        try:
            if workspace:
                make_private_folder(workspace)
        except OSError as error:
            raise Invalid(f"The agent's workspace can't be made: {error.strerror}.") from None
        path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        readable = [*read, packages] if packages else read
        limits = await self._limits(real(workspace) if workspace else None)
        resolver = {"RES_OPTIONS": "use-vc"} if public_only else {}  # it has no UDP, so it asks for names over TCP
        job = {
            "task": task,
            "env": {"PATH": path, "LANG": os.environ.get("LANG", "C.UTF-8"), **resolver, **settings.env, **env},
            "cwd": limits.workspace,
            "packages": packages and str(packages),
            **self._files(workspace, readable, tmp),
            **network_rules(self._tool_settings, project, public_only),
            "processes": limits.processes,
            "file_size": limits.disk if limits.used < limits.disk else 0,
            "memory": settings.memory_mb << 20,
            "max_text": settings.max_output_bytes,
        }
        # A preloaded Pydantic would hide the version that the requirements ask for.
        worker = self._with_libraries if libraries and not packages else self._plain
        line = json.dumps(job).encode() + b"\n"  # msgspec refuses a path whose name is not UTF-8
        seconds = min(timeout or settings.timeout, settings.timeout)
        async with self._slots:
            done = await worker.run(line, seconds, settings.max_output_bytes, limits)
        if not (note := _note(done, limits, public_only) if done.code else ""):
            return done
        return replace(done, stderr=f"{done.stderr}{note}\n") if "argv" in task else replace(done, note=note)

    async def shell(
        self,
        command: str,
        workspace: Path,
        env: Mapping[str, str] | None = None,
        *,
        timeout: float | None = None,
        read: Sequence[Path] = (),
        project: str = DEFAULT_PROJECT,
        public_only: bool = False,
    ) -> Exit:
        """Runs a command in `workspace`. It may also read and run what is under the paths `read`."""
        self.check_model_code()
        task = {"argv": [shutil.which("bash") or "sh", "-c", command]}
        done = await self.run(
            task, workspace, env or {}, timeout=timeout, read=read, project=project, public_only=public_only
        )
        return Exit(done.code, done.stdout, done.stderr, answer_of(done).text) if done.answer else done

    async def close(self) -> None:
        await asyncio.gather(self._packages.close(), self._plain.close(), self._with_libraries.close())
