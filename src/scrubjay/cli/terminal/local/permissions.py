"""Decides whether a tool call goes ahead, asks or is refused."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from scrubjay.cli.errors import UsageError
from scrubjay.cli.terminal.local.files import compile_glob, read_text
from scrubjay.cli.terminal.local.read_only import HARMLESS_REDIRECT, arguments_if_read_only
from scrubjay.cli.terminal.local.secret_files import command_reads, holds_secrets, is_secret_path
from scrubjay.cli.terminal.options import MODES
from scrubjay.domain.errors import Invalid

Decision = Literal["allow", "ask", "deny"]

READ_TOOLS = ("read", "glob", "grep")
WRITE_TOOLS = ("write", "edit")
FREE_TOOLS = ("shell_job", "subtask")  # they reach only what another tool was allowed
FOLDER_SETTINGS = Path(".scrubjay", "terminal.toml")

_RULE = re.compile(r"([\w.-]+)(?:\((.+)\))?", re.DOTALL)
_SEPARATOR = re.compile(r"[;&|\n]+")
# With any of these, a command can do more than its words say: substitute, redirect or group.
_INDIRECT = re.compile(r"[`$<>(){}\\]")
# A file in these can make git, or this client, run a command later.
_PROTECTED_FOLDERS = {".git", ".scrubjay"}


class Rule(NamedTuple):
    tool: str
    pattern: str | None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        match = _RULE.fullmatch(text.strip())
        if not match:
            raise UsageError(f"{text!r} is not a rule. Examples: shell, shell(git status*), write(src/**)")
        tool, pattern = match[1].lower(), match[2]
        if pattern and tool != "shell":
            if tool not in READ_TOOLS + WRITE_TOOLS:
                raise UsageError(f"{text!r}: only read, glob, grep, write, edit and shell take a pattern.")
            if pattern.startswith("!"):
                raise UsageError(f"{text!r}: a pattern can't be negated. For a name that starts with !, write ./!")
            compile_glob(pattern)
        return cls(tool, pattern)

    def covers(self, tool: str, denying: bool) -> bool:
        if self.tool == "read":
            return tool in READ_TOOLS or (denying and tool == "edit")  # a failed edit reveals a file's content
        return tool == self.tool or (tool in WRITE_TOOLS and self.tool in WRITE_TOOLS)


class Permissions:
    def __init__(self, folder: Path, home: Path, mode: str, allow: Iterable[str] = (), deny: Iterable[str] = ()):
        self.folder, self.home, self.mode = folder.resolve(), Path(os.path.realpath(home)), mode
        self.allow = [Rule.parse(text) for text in allow]
        self.deny = [Rule.parse(text) for text in deny]

    @classmethod
    def load(cls, folder: Path, home: Path, mode: str | None, allow: list[str], deny: list[str]) -> "Permissions":
        """Adds the settings files. A folder's own can only deny, since it may have come with a cloned repository."""
        user = _read_settings(home / "terminal.toml", ("mode", "allow", "deny"))
        local = _read_settings(folder / FOLDER_SETTINGS, ("deny",))
        return cls(folder, home, mode or user.mode, [*user.allow, *allow], [*user.deny, *local.deny, *deny])

    def grant(self, rules: Iterable[str]) -> None:
        self.allow.extend(map(Rule.parse, rules))

    def decide(self, tool: str, subject: Path | str = "") -> Decision:
        """`subject` is a file tool's absolute path, or the shell's command."""
        if self.forbids(tool, subject) or not self.offers(tool):
            return "deny"
        if tool in FREE_TOOLS:
            return "allow"
        if tool == "shell" and self.mode == "plan":
            return self._decide_while_planning(str(subject))
        if self._reveals_secrets(tool, subject):
            return "ask"
        if self.mode == "unrestricted" or self._allowed(tool, subject):
            return "allow"
        if isinstance(subject, Path) and self._in_working_folder(subject.resolve(), writing=tool in WRITE_TOOLS):
            return "allow" if tool in READ_TOOLS or self.mode == "accept-edits" else "ask"
        return "ask"

    def offers(self, tool: str) -> bool:
        if tool in WRITE_TOOLS:
            return self.mode not in ("plan", "read-only")
        return self.mode != "read-only" or tool not in ("shell", "shell_job")

    def _decide_while_planning(self, command: str) -> Decision:
        """A command that only reads goes ahead if `read` could open all that it names."""
        if (arguments := arguments_if_read_only(command, self.folder)) is None:
            return "deny"
        if command_reads(command, self.folder, lambda path: self.forbids("read", path)):
            return "ask"
        if Rule.parse(self.suggest("shell", command)) in self.allow:
            return "allow"
        # A path may also follow an option's letter or its `=`.
        names = {name for each in arguments for name in (each, each.partition("=")[2], re.sub(r"^-\w+", "", each))}
        paths = (Path(os.path.realpath(self.folder / name)) for name in names)
        inside = all(self._in_working_folder(path, writing=False) for path in paths)
        guarded = command_reads(command, self.folder, lambda path: self.is_protected("read", path))
        return "allow" if inside and not guarded else "ask"

    def forbids(self, tool: str, subject: Path | str) -> bool:
        for pattern in (rule.pattern for rule in self.deny if rule.covers(tool, denying=True)):
            if pattern is None:
                return True
            if isinstance(subject, Path):
                # Neither a link nor a file system that ignores case gets round a rule.
                spellings = (subject, Path(os.path.normpath(subject)), subject.resolve())
                if any(self._matches(pattern, path, True) for path in spellings):
                    return True
            elif any(_command_matches(pattern, tail) for tail in _tails(subject)):
                return True
        return False

    def is_protected(self, tool: str, path: Path) -> bool:
        """Whether the file may hold secrets, and no rule allows it by name. `read(src)` doesn't reach `src/.env`."""
        if self.mode == "unrestricted" or not holds_secrets(path, self.home):
            return False
        target = Path(os.path.realpath(path))
        patterns = (rule.pattern for rule in self.allow if rule.pattern and rule.covers(tool, denying=False))
        return not any(self._names_secret(pattern, target) for pattern in patterns)

    def _names_secret(self, pattern: str, path: Path) -> bool:
        by_name = Path(pattern).name == _literal(path.name) or is_secret_path(Path(pattern.rstrip("*/")))
        return by_name and self._matches(pattern, path, False)

    def _reveals_secrets(self, tool: str, subject: Path | str) -> bool:
        if isinstance(subject, Path):  # a failed edit reveals a file's content
            return tool in ("read", "grep", "edit") and self.is_protected(tool, subject)
        if tool != "shell" or self.mode == "unrestricted" or not self._allowed(tool, subject):
            return False
        if Rule.parse(self.suggest(tool, subject)) in self.allow:  # the user allowed this very command
            return False
        return command_reads(subject, self.folder, lambda path: self.is_protected("read", path))

    def suggest(self, tool: str, subject: Path | str) -> str:
        """The rule that allows this call again, and no other command or file."""
        if not subject:
            return tool
        text = subject.resolve().as_posix() if isinstance(subject, Path) else subject.strip()
        return f"{tool}({_literal(text)})"

    def _allowed(self, tool: str, subject: Path | str) -> bool:
        patterns = [rule.pattern for rule in self.allow if rule.covers(tool, denying=False)]
        given = [pattern for pattern in patterns if pattern]
        if len(given) < len(patterns):
            return True
        if isinstance(subject, Path):
            return any(self._matches(pattern, subject.resolve(), False) for pattern in given)
        if self.suggest(tool, subject) in (f"{tool}({pattern})" for pattern in given):
            return True
        command = HARMLESS_REDIRECT.sub("", subject)
        parts = [part.strip() for part in _SEPARATOR.split(command) if part.strip()]
        if not parts or _INDIRECT.search(command):
            return False
        return all(any(_command_matches(pattern, part) for pattern in given) for part in parts)

    def _matches(self, pattern: str, path: Path, denying: bool) -> bool:
        """A pattern that matches a folder matches all that it holds."""
        pattern = os.path.expanduser(pattern).rstrip("/") or "/"
        # As in .gitignore, a deny rule's leading slash may also mean the working folder.
        rooted = denying and pattern.startswith("/") and ".." not in pattern and path.is_relative_to(self.folder)
        if rooted and self._matches(f".{pattern}", path, denying):
            return True
        if ".." in Path(pattern).parts:
            pattern = Path(os.path.normpath(Path(_literal(self.folder.as_posix()), pattern))).as_posix()
        if not os.path.isabs(pattern):
            if path.is_relative_to(self.folder):
                path = path.relative_to(self.folder)
            elif not denying:
                return False
        regex = compile_glob(pattern, re.IGNORECASE if denying else 0)
        return any(regex.fullmatch(candidate.as_posix()) for candidate in (path, *path.parents))

    def is_private(self, path: Path) -> bool:
        """The home folder holds keys, and these rules. It may lie inside the working folder."""
        return path.is_relative_to(self.home) and not self.folder.is_relative_to(self.home)

    def _in_working_folder(self, path: Path, writing: bool) -> bool:
        if not path.is_relative_to(self.folder) or self.is_private(path):
            return False
        parts = {part.lower() for part in path.relative_to(self.folder).parts}
        return not (writing and (parts & _PROTECTED_FOLDERS or path.parent == self.home))


def _literal(text: str) -> str:
    return re.sub(r"([*?\[{])", r"[\1]", text)


def _command_matches(pattern: str, command: str) -> bool:
    return fnmatchcase(command, pattern) or command == pattern.removesuffix(" *")


def _tails(command: str) -> Iterable[str]:
    """The command, and each of its parts from every word on, so that `sudo /bin/rm x` meets a rule about `rm *`."""
    yield command.strip()
    for part in re.split(r"[;&|\n`(){}]+", re.sub(r"""["'\\]""", "", command)):
        words = part.split()
        for index, word in enumerate(words):
            yield " ".join([word, *words[index + 1 : index + 50]])
            yield " ".join([word.rpartition("/")[2], *words[index + 1 : index + 50]])


class _SettingsFile(NamedTuple):
    mode: str = "default"
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


def _read_settings(path: Path, keys: tuple[str, ...]) -> _SettingsFile:
    if not os.path.lexists(path):  # a broken link is an error, as its deny rules would silently lapse
        return _SettingsFile()
    import tomllib

    try:
        table = tomllib.loads(read_text(path))
        for key, value in table.items():
            if key not in keys:
                raise Invalid(f"unknown key {key!r}. This file takes: {', '.join(keys)}.")
            if key == "mode":
                if value not in MODES:
                    raise Invalid(f"mode must be one of: {', '.join(MODES)}.")
            elif not isinstance(value, list) or not all(isinstance(rule, str) and Rule.parse(rule) for rule in value):
                raise Invalid(f"{key} must be a list of strings.")
    except (tomllib.TOMLDecodeError, RecursionError, Invalid, UsageError) as error:
        raise Invalid(f"{path}: {error}") from None
    return _SettingsFile(table.get("mode", "default"), tuple(table.get("allow", ())), tuple(table.get("deny", ())))
