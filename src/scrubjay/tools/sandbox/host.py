"""Runs tool code in confined child processes, with the limits and grants of `[sandbox]`."""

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
from scrubjay.tools.runnable import Invocation
from scrubjay.tools.sandbox.grants import Access, Grant, NamedWorkspaces, around, hidden_paths, real, system_grants
from scrubjay.tools.sandbox.guest.confine import landlock_version
from scrubjay.tools.sandbox.network import network_rules
from scrubjay.tools.sandbox.packages import Packages
from scrubjay.tools.sandbox.process import ProcessResult, WorkerClient
from scrubjay.tools.sandbox.usage import Limits, folder_size
from scrubjay.tools.settings import ToolSettings
from scrubjay.tools.shared_files import shared_paths

_TEMPORARY = ("/dev/shm", "/tmp")
_TMP_DENIED = re.compile(r"Permission denied: '/tmp/|/tmp/\S*: Permission denied")
_TMP_NOTE = "Tool code can't use the machine's /tmp. Use the folder in TMPDIR, or set shared_tmp = true in [sandbox]."
_TOO_LARGE = re.compile("File too large|File size limit exceeded|EFBIG")
_NO_PROCESS = re.compile(r"BlockingIOError: .Errno 11|fork: .*Resource temp|Cannot fork|can't start new thread")
_PRIVATE_NOTE = "This code may reach only public addresses. The admin can add others to allow_private in [sandbox]."
_DATABASE_NOTE = "Tool code can't reach the server's database, nor its port at another private address."


class JobResult(Value, frozen=True):
    text: str
    ok: bool = True
    blocks: dict[str, str] = {}  # new values, by label
    data: str | None = None  # the returned value as JSON, if the job asked for it


def job_result(result: ProcessResult) -> JobResult:
    """A Python job's result. The child is not trusted, so what it sends is validated."""
    try:
        if result.problem:
            answer = JobResult(result.problem, ok=False)
        else:
            answer = msgspec.convert(parse_json(result.answer), JobResult)
    except (Invalid, msgspec.ValidationError):
        answer = JobResult(f"Its process ended with status {result.code} and no result.", ok=False)
    return JobResult(f"{answer.text}\n{result.note}", ok=False) if result.note and not answer.ok else answer


def _note(result: ProcessResult, limits: Limits, public_only: bool) -> str:
    """Names the setting behind a failure, which the system's own errors don't."""
    if result.refused:
        return _PRIVATE_NOTE if public_only else _DATABASE_NOTE
    output = result.stderr[-2000:] + result.answer[:2000].decode(errors="replace")
    if result.code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ) or _TOO_LARGE.search(output):
        return limits.disk_note
    if _NO_PROCESS.search(output):
        return limits.process_note
    return _TMP_NOTE if _TMP_DENIED.search(output) else ""


class Sandbox:
    def __init__(self, home: Path, settings: ToolSettings) -> None:
        self._home, self._confine = home, settings.sandbox.confine
        self.configure(settings)
        self._packages = Packages(home.absolute() / "tool-packages")
        # Importing Pydantic and asyncio takes longer than a call, and having them makes every fork slower.
        self._plain, self._with_libraries = (
            WorkerClient(home / "tool-scratch", warm, self.confined) for warm in (False, True)
        )
        self._sizes: dict[str, tuple[float, int]] = {}  # expiry and size, for workspaces that are slow to measure
        self.named_workspaces = NamedWorkspaces(home)
        self._slots = asyncio.Semaphore(self._settings.max_running)

    def configure(self, settings: ToolSettings) -> None:
        """For the calls that start from now on. `confine` and `max_running` stay as they were at the start."""
        self._settings, self._on_loopback = settings.sandbox, settings.on_loopback
        self._tool_settings = settings
        self._tmp = {"/tmp", os.environ.get("TMPDIR") or "/tmp"} if self._settings.shared_tmp else set()
        for computed in ("_hidden", "_system_grants"):
            vars(self).pop(computed, None)

    @cached_property
    def confined(self) -> bool:
        return self._confine and landlock_version() > 0

    @property
    def warning(self) -> str | None:
        """The warning to log at start, if any."""
        if self.confined:
            return None
        cause = "this system lacks Linux's Landlock" if self._confine else "[sandbox] confine is off"
        return f"Tool code is not confined, as {cause}. It can read the server's files, so only admins may add it."

    def check_model_code(self, admin: bool = True) -> None:
        """Whoever can talk to an agent can steer the code that its model writes."""
        if not self.confined and not admin:
            raise Forbidden("This server can't confine code, so only an admin key's turns may run it.")
        if not self.confined and self._confine and not self._on_loopback:
            raise Forbidden("This system can't confine code. To run it regardless, set confine = false in [sandbox].")

    def check_call(self, call: Invocation) -> None:
        """For a call of the shell or `run_code`."""
        self.check_model_code(admin=not (call.run and call.run.options.public_only))
        if not self.confined and call.scope.audience:
            raise Forbidden("This server can't keep code from other people's files, so it runs only the owner's.")

    async def is_public_only(self, call: Invocation) -> bool:
        """For code that a model wrote. A key can instruct any agent of its project, also for the admin's turns."""
        if not self.confined:
            return False  # `check_model_code` lets only the admin get here
        return call.run is None or call.run.options.public_only or await project_has_keys(call.store)

    @cached_property
    def _hidden(self) -> list[str]:
        return hidden_paths((self._home, *self._tool_settings.private_paths))

    @cached_property
    def _system_grants(self) -> list[Grant]:
        return system_grants(self._hidden)

    def _files(self, workspace: Path | None, read: Sequence[Path], tmp: bool, shared: Path | None) -> Json:
        """A job's file grants, and the temporary folders of which it gets private copies."""
        if not self.confined:
            return {"grants": None}
        given: list[tuple[str | Path, Access]] = [(path, "read") for path in self._settings.read]
        given += [(path, "write") for path in (*self._settings.write, *(self._tmp if tmp else ()))]
        wanted = [(real(path), access) for path, access in given]
        granted = {path for path, _ in wanted}
        named = [path for path in self.named_workspaces.existing() if path not in granted] if wanted else []
        hidden = [*self._hidden, real(shared)] if shared else self._hidden
        grants = [grant for path, access in wanted for grant in around(path, access, hidden + named)]
        grants += [grant for path in read for grant in around(real(path), "read", hidden)]
        if shared:
            grants += [grant for path in shared_paths(shared) for grant in around(str(path), "read", self._hidden)]
        if (own := workspace and real(workspace)) and own != real(self._home):
            # A declared workspace is hidden from everyone but its own agent.
            grants += around(own, "write", [path for path in self._hidden if path != own])
        private = [
            folder for folder in map(real, _TEMPORARY) if folder not in {own, *granted} and os.path.isdir(folder)
        ]
        return {"grants": self._system_grants + grants, "private": private}

    async def _limits(self, workspace: str | None) -> Limits:
        """Outside the home folder a workspace holds its owner's files too, so only what the call changes counts."""
        processes, disk = self._settings.max_processes, self._settings.disk_mb << 20
        if not (workspace and workspace.startswith(real(self._home) + "/")):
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
        shared: Path | None = None,
        project: str = DEFAULT_PROJECT,
        public_only: bool = False,
    ) -> ProcessResult:
        """Runs one task of `guest.child`. Cancelling kills it.

        `libraries` says that it uses Pydantic or asyncio, and `tmp` that it may share the system's temporary folder.
        Of the workspace `shared` it reads only the instructions and skills.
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
            **self._files(workspace, readable, tmp, shared),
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
            result = await worker.run(line, seconds, settings.max_output_bytes, limits)
        if not (note := _note(result, limits, public_only) if result.code else ""):
            return result
        return replace(result, stderr=f"{result.stderr}{note}\n") if "argv" in task else replace(result, note=note)

    async def shell(
        self,
        command: str,
        workspace: Path,
        env: Mapping[str, str] | None = None,
        *,
        timeout: float | None = None,
        read: Sequence[Path] = (),
        shared: Path | None = None,
        project: str = DEFAULT_PROJECT,
        public_only: bool = False,
    ) -> ProcessResult:
        """Runs a command in `workspace`. It may also read and run what is under the paths `read`."""
        self.check_model_code()
        task = {"argv": [shutil.which("bash") or "sh", "-c", command]}
        result = await self.run(
            task,
            workspace,
            env or {},
            timeout=timeout,
            read=read,
            shared=shared,
            project=project,
            public_only=public_only,
        )
        if result.answer:
            return ProcessResult(result.code, result.stdout, result.stderr, job_result(result).text)
        return result

    async def close(self) -> None:
        await asyncio.gather(self._packages.close(), self._plain.close(), self._with_libraries.close())
