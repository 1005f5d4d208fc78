"""The tools that run on the user's machine. Each call is first planned, so that it can be shown before it acts."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.local import files
from scrubjay.cli.terminal.local.edits import EditLog
from scrubjay.cli.terminal.local.permissions import FREE_TOOLS, Permissions
from scrubjay.cli.terminal.local.seen import SeenFiles
from scrubjay.config.stored_keys import read_keys
from scrubjay.domain.encoding import TextFile, decode
from scrubjay.domain.errors import ConfigError, Invalid
from scrubjay.domain.masking import SecretMask

if TYPE_CHECKING:
    from scrubjay.cli.terminal.local.shell import Job

MAX_OUTPUT = 24_000  # bytes of a command's

_MAX_RESULT = 30_000
_MAX_SECONDS = 3600
_MAX_JOBS = 10
_MAX_MATCHES = 200
_SEARCH_SECONDS = 20
_TYPES = {"string": str, "integer": int, "boolean": bool}


class PreparedCall(NamedTuple):
    run: Callable[[], str]
    diff: str = ""
    blind: bool = False  # it replaces text that the agent has not read, so the user must approve it


class _Definition(NamedTuple):
    description: str
    required: dict[str, str]  # each parameter's JSON type
    optional: dict[str, str] = {}


LOCAL_TOOLS = {
    "read": _Definition(
        "Read one of the user's text files, with line numbers. offset is the first line, limit the number of lines.",
        {"path": "string"},
        {"offset": "integer", "limit": "integer"},
    ),
    "glob": _Definition(
        "List the user's files that match, as in src/**/*.ts.", {"pattern": "string"}, {"path": "string"}
    ),
    "grep": _Definition(
        "Find lines in the user's files by a Python regular expression.",
        {"pattern": "string"},
        {"path": "string", "glob": "string", "ignore_case": "boolean"},
    ),
    "write": _Definition("Create a file, or replace one that you have read.", {"path": "string", "content": "string"}),
    "edit": _Definition(
        "Replace exact text in a file. old_string must occur once, unless replace_all.",
        {"path": "string", "old_string": "string", "new_string": "string"},
        {"replace_all": "boolean"},
    ),
    "shell": _Definition(
        "Run a command in the user's folder, with no input. timeout is in seconds (default 120). "
        "background starts it as a job, as for a server.",
        {"command": "string"},
        {"timeout": "integer", "background": "boolean"},
    ),
    "shell_job": _Definition(
        "Get a job's new output, after waiting up to wait seconds for its end. stop ends it.",
        {"job": "integer"},
        {"wait": "integer", "stop": "boolean"},
    ),
    "subtask": _Definition(
        "Have a copy of you do a long, separate task with these tools, and report. It sees only task.",
        {"task": "string"},
    ),
}


def check_arguments(tool: str, arguments: Json) -> Json:
    """The arguments without nulls, which models send for those that they mean to leave out."""
    spec = LOCAL_TOOLS[tool]
    known = spec.required | spec.optional
    given = {name: value for name, value in arguments.items() if value is not None}
    for name, value in given.items():
        if name not in known:
            raise Invalid(f"{tool} has no argument {name!r}. It takes: {', '.join(known)}.")
        if type(value) is not _TYPES[known[name]]:
            raise Invalid(f"{name} must be of type {known[name]}.")
    if missing := [name for name in spec.required if name not in given]:
        raise Invalid(f"{tool} needs: {', '.join(missing)}.")
    return given


class ToolState:
    """What the tools keep from one turn to the next."""

    def __init__(self, permissions: Permissions) -> None:
        self.permissions, self.edits = permissions, EditLog(permissions.home, permissions.folder)
        self.jobs: list[Job] = []

    def job(self, number: int) -> "Job":
        if not 1 <= number <= len(self.jobs):
            raise Invalid(f"There is no job {number}. Jobs end when the terminal is closed.")
        return self.jobs[number - 1]


class LocalTools:
    def __init__(
        self,
        tool_state: ToolState,
        cancelled: Callable[[], bool] = lambda: False,
        seen: SeenFiles | None = None,
        *,
        max_output: int = MAX_OUTPUT,
        show_output: Callable[[str], None] = lambda _: None,
        run_subtask: Callable[[str], str] | None = None,
    ) -> None:
        self.seen = seen or SeenFiles()
        self._state, self._permissions, self._folder = tool_state, tool_state.permissions, tool_state.permissions.folder
        self._cancelled, self._max_output, self._show_output = cancelled, max_output, show_output
        self._run_subtask = run_subtask

    def definitions(self) -> list[Json]:
        """The request's `client_tools`."""
        return [
            {
                "name": name,
                "description": spec.description,
                "parameters": {
                    "type": "object",
                    "properties": {key: {"type": kind} for key, kind in (spec.required | spec.optional).items()},
                    "required": list(spec.required),
                },
            }
            for name, spec in LOCAL_TOOLS.items()
            if self._permissions.offers(name) and (name != "subtask" or self._run_subtask)
        ]

    def subject(self, tool: str, arguments: Json) -> Path | str:
        """What permission rules are matched against."""
        if tool in FREE_TOOLS:
            return ""
        if tool != "shell":
            return self._path(arguments.get("path", "."))
        if not (command := str(arguments["command"])).strip():
            raise Invalid("The command is empty.")  # "always" for it would be a rule with no pattern
        return command

    def plan(self, tool: str, arguments: Json) -> PreparedCall:
        if tool == "write":
            return self._change(
                arguments["path"], lambda file: file.replace(file.text, arguments["content"]), create=True
            )
        if tool == "edit":
            return self._edit(**arguments)
        run: Callable[..., str] = getattr(self, f"_{tool}")
        return PreparedCall(lambda: files.shorten(run(**arguments), _MAX_RESULT))

    def _path(self, path: str) -> Path:
        return self._folder / os.path.expanduser(path)

    def _key_mask(self) -> SecretMask:
        """The server stores a client's result as it comes, so a stored key would reach the history and its backups."""
        try:
            return SecretMask(("key", key) for key in read_keys(self._permissions.home).values())
        except ConfigError as error:
            raise Invalid(f"Nothing was read, as the stored keys must be kept out of it. {error}") from None

    def _read(self, path: str, offset: int = 1, limit: int = 2000) -> str:
        if not (text := files.read_text(self._path(path))):
            return "(empty file)"
        lines, first = text.removesuffix("\n").split("\n"), max(offset, 1)
        if first > len(lines) or limit < 1:
            raise Invalid(f"That selects nothing: the file has {len(lines)} lines.")
        shown, whole, room = [], [], _MAX_RESULT - 100
        for number, line in enumerate(map(self._key_mask(), lines[first - 1 : first - 1 + limit]), first):
            entry = f"{number}\t{line[:2000]}{'…' if len(line) > 2000 else ''}"
            if (room := room - len(entry) - 1) < 0:
                break
            shown.append(entry)
            if line[:2000] == lines[number - 1]:  # neither cut nor masked
                whole.append(number)
        self.seen.read(self._path(path), text, whole)
        if (following := first + len(shown)) <= len(lines):
            shown.append(f"[The file has {len(lines)} lines. Go on with offset={following}.]")
        return "\n".join(shown)

    def _glob(self, pattern: str, path: str = ".") -> str:
        with _time_limit():
            return _listing(name for name, _ in self._files("glob", path, pattern))

    def _grep(self, pattern: str, path: str = ".", glob: str = "*", ignore_case: bool = False) -> str:
        try:
            regex = re.compile(pattern, re.IGNORECASE if ignore_case else 0)
        except (re.error, OverflowError) as error:
            raise Invalid(f"The pattern is not a regular expression: {error}.") from None

        root, skipped, mask = self._path(path), [], self._key_mask()
        # If the root itself is protected, the user has approved this search.
        skip_secrets = root.is_dir() and not self._permissions.is_protected("grep", root)

        def matches() -> Iterator[str]:
            for name, file in self._files("grep", path, glob):
                if skip_secrets and self._permissions.is_protected("grep", file):
                    skipped.append(name)
                    continue
                lines: list[str] = []
                with suppress(Invalid, OSError):  # binary, huge or unreadable
                    lines = files.read_text(file).split("\n")
                yield from (f"{name}:{n}:{mask(line)[:300]}" for n, line in enumerate(lines, 1) if regex.search(line))

        with _time_limit():
            found = _listing(matches())
        more = f" and {len(skipped) - 10} more" if len(skipped) > 10 else ""
        return found + (
            f"\n[Not searched, as they may hold secrets: {', '.join(skipped[:10])}{more}]" if skipped else ""
        )

    def _files(self, tool: str, path: str, pattern: str) -> Iterator[tuple[str, Path]]:
        """Skips links that lead out of the folder, and files that a rule denies."""
        root = self._path(path).resolve()
        if not root.exists():
            raise Invalid(f"{root} does not exist.")
        if root.is_file():
            yield path, root
            return
        if pattern.startswith(("/", "~/", "../")):  # it would match nothing, as if there were no such files
            raise Invalid("A glob is relative to path. Give the folder in path, and the rest as the glob.")
        regex, permissions = files.compile_glob(pattern), self._permissions
        for name in files.walk(root):
            if self._cancelled():
                raise Invalid("The user stopped the search.")
            file = root / name
            if not regex.fullmatch(name) or not file.is_file() or permissions.forbids(tool, file):
                continue
            target = file.resolve()
            if target.is_relative_to(root) and permissions.is_private(target) == permissions.is_private(root):
                yield str(file.relative_to(self._folder) if file.is_relative_to(self._folder) else file), file

    def _shell(self, command: str, timeout: int = 120, background: bool = False) -> str:
        from scrubjay.cli.terminal.local import shell

        if not background:
            seconds = min(max(timeout, 1), _MAX_SECONDS)
            return shell.run(command, self._folder, seconds, self._max_output, self._cancelled, self._show_output)
        jobs = self._state.jobs
        if sum(not job.ended.is_set() for job in jobs) >= _MAX_JOBS:
            raise Invalid(f"{_MAX_JOBS} jobs are running already. Stop one first.")
        jobs.append(shell.Job(command, self._folder))
        return f"Started job {len(jobs)}."

    def _shell_job(self, job: int, wait: int = 0, stop: bool = False) -> str:
        found, deadline = self._state.job(job), time.monotonic() + min(wait, _MAX_SECONDS)
        while time.monotonic() < deadline and not self._cancelled() and not found.ended.wait(0.05):
            pass
        if stop:
            found.stop()
        return found.report(self._max_output)

    def _subtask(self, task: str) -> str:
        if self._run_subtask is None or not task.strip():
            raise Invalid("The task is empty." if self._run_subtask else "A sub-task can't start another.")
        return self._run_subtask(task)

    def _edit(self, path: str, old_string: str, new_string: str, replace_all: bool = False) -> PreparedCall:
        def replace(file: TextFile) -> bytes:
            count = file.count(old_string)
            if count == 0:
                raise Invalid(f"old_string is not in {path}. Read the file, and copy the text without line numbers.")
            if count > 1 and not replace_all:
                raise Invalid(f"old_string is in {path} {count} times. Give more of the text, or set replace_all.")
            return file.replace(old_string, new_string)

        return self._change(path, replace, create=False)

    def _change(self, path: str, rewrite: Callable[[TextFile], bytes], create: bool) -> PreparedCall:
        target = self._path(path).resolve()

        def current() -> bytes | None:
            return None if create and not target.exists() else files.read_bytes(target)

        original = current()
        file = TextFile(original or b"", target)
        data = rewrite(file)
        text, known = decode(data, "The new text"), self.seen.knows(target, file.text)

        def run() -> str:
            if current() != original:
                raise Invalid(f"{path} changed in the meantime, so nothing was written. Read it again.")
            if original is not None and not os.access(target, os.W_OK):
                raise Invalid(f"{path} is read-only.")
            self._state.edits.record(target, original, data)
            files.write_atomically(target, data)
            if create or known:
                self.seen.wrote(target, text)
            return f"{'Created' if original is None else 'Changed'} {path}."

        return PreparedCall(run, files.unified_diff(file.text, text), blind=create and not known)


def _listing(lines: Iterator[str]) -> str:
    found = list(islice(lines, _MAX_MATCHES + 1))
    if len(found) > _MAX_MATCHES:
        found[-1] = "[There are more. Narrow the search.]"
    return "\n".join(found) or "No matches."


class _TooSlow(BaseException):
    """Not an Exception, so that nothing on its way mistakes it for a failure of one file."""


@contextmanager
def _time_limit() -> Iterator[None]:
    """Only a signal can stop a regular expression that backtracks without end."""
    if sys.platform == "win32":
        yield
        return

    def expire(*_: object) -> None:
        raise _TooSlow

    previous = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, _SEARCH_SECONDS)
    try:
        yield
    except _TooSlow:
        raise Invalid(f"The search took over {_SEARCH_SECONDS} seconds. Narrow it.") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, previous)
