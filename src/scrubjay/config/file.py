"""scrubjay.toml. Each part of the server decodes its own section, and every error names the file, line and key."""

import os
import re
import stat
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, overload

from scrubjay.config.toml_lines import KeyPath, key_lines
from scrubjay.config.validation import BadKey, decode, dotted, unknown
from scrubjay.domain import encoding
from scrubjay.domain.errors import ConfigError, Invalid, ScrubjayError

T = TypeVar("T")
D = TypeVar("D")

FILE_NAME = "scrubjay.toml"
MAX_BYTES = 8 * 1024 * 1024
SECTIONS = (
    *("defaults", "agents", "providers", "models", "skills", "tools", "hooks", "sandbox", "web", "mcp", "search"),
    *("server", "cron", "channels", "bindings", "webhooks", "session", "telemetry", "navigation", "teams", "facts"),
    "attachments",
)

_AGENT_NAME = re.compile(r"[a-z0-9_-]{1,64}")
# Characters that come with pasted text and are easy to overlook.
_PASTED = {"\xa0": "a no-break space", "“”‘’": "curly quotes", "`": "backticks, as in a Markdown code fence"}


class Config:
    """A key is a top-level name or a path such as `("agents", "triage", "heartbeat")` or `("cron", 0, "tz")`."""

    def __init__(self, path: Path, text: str = "") -> None:
        self.path, self.text = path, text
        self.data = self._parse()
        for key in self.data:
            if key not in SECTIONS:
                raise self.error(key, unknown("key", key, SECTIONS))
        self.agent_names = self._name_agents()

    @overload
    def section(self, key: str | KeyPath, kind: type[T], default: D) -> T | D: ...
    @overload
    def section(self, key: str | KeyPath, kind: Any, default: Any) -> Any: ...
    def section(self, key: str | KeyPath, kind: Any, default: Any) -> Any:
        """The value at `key` as a `kind`, or `default` if it is absent. A `Path` in it is relative to the file."""
        value = self.get(key)
        if value is None:
            return default
        try:
            return decode(value, kind, _as_path(key), self._decode_path)
        except BadKey as error:
            raise self.error(error.path, error.problem) from error

    def get(self, key: str | KeyPath) -> Any:
        """The plain value at `key`, or None."""
        value: Any = self.data
        for part in _as_path(key):
            if isinstance(value, list) and isinstance(part, int) and part < len(value):
                value = value[part]
            else:
                value = value.get(part) if isinstance(value, dict) else None
        return value

    def error(self, key: str | KeyPath, problem: str) -> ConfigError:
        """For a fault that only the section's reader can see, such as a name that refers to nothing."""
        return ConfigError(f"{self.path}, line {self.line(key)}: {dotted(_as_path(key))}: {problem}")

    def line(self, key: str | KeyPath) -> int:
        """The key's line, or that of the nearest table around it."""
        path = _as_path(key)
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path, 1)

    def origin(self, key: str | KeyPath) -> str:
        return f"{dotted(_as_path(key))} ({self.path.name}:{self.line(key)})"

    def resolve(self, path: str) -> Path:
        """A path as the file means it: `~` is the user's home, and the rest is relative to the file."""
        return Path(os.path.abspath(self.path.parent / os.path.expanduser(path)))

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        lines = key_lines(self.text)
        agents = (path for path in lines if len(path) > 1 and path[0] == "agents")
        return {("agents", str(path[1]).lower(), *path[2:]): lines[path] for path in agents} | lines

    def _decode_path(self, kind: type, value: Any) -> Path:
        if kind is not Path:
            raise NotImplementedError
        if not isinstance(value, str) or not value.strip() or "\x00" in value:
            raise ValueError("Expected a path")
        return self.resolve(value)

    def _parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except RecursionError:
            raise ConfigError(f"{self.path}: values are nested too deeply.") from None
        except ValueError as error:
            found = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", str(error))
            lines = self.text.rstrip().split("\n")
            line = min(int(found[1]), len(lines)) if found and found[1] else len(lines)
            hints = [f" The line has {what}." for marks, what in _PASTED.items() if set(marks) & set(lines[line - 1])]
            problem = str(error)[: found.start() if found else None]
            raise ConfigError(f"{self.path}, line {line}: not valid TOML: {problem}.{''.join(hints)}") from error

    def _name_agents(self) -> tuple[str, ...]:
        agents: dict[str, Any] = {}
        for name, table in self.section("agents", dict[str, dict[str, Any]], {}).items():
            if not _AGENT_NAME.fullmatch(name.lower()):
                raise self.error(("agents", name), "an agent's name is 1 to 64 of a-z, 0-9, _ and -.")
            if agents.setdefault(name.lower(), table) is not table:
                raise self.error(("agents", name), "another agent has this name, in other letter case.")
        if agents:
            self.data["agents"] = agents
        return tuple(agents)


def config_path(path: Path | None, home: Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path or home / FILE_NAME)))


def load_config(path: Path | None, home: Path) -> Config:
    """Reads `path`, which must exist, or else the home folder's file if there is one."""
    file = config_path(path, home)
    return Config(file, read_text(file) if path or os.path.lexists(file) else "")


def read_text(file: Path) -> str:
    try:
        found = file.stat()
        if not stat.S_ISREG(found.st_mode):
            raise Invalid("It is not a regular file.")
        if found.st_size > MAX_BYTES:
            raise Invalid(f"It is larger than {MAX_BYTES:,} bytes.")
        return encoding.decode(file.read_bytes())
    except OSError as error:
        raise ConfigError(f"Can't read the config file {file}: {error.strerror}.") from error
    except ScrubjayError as error:
        raise ConfigError(f"Can't read the config file {file}. {error}") from error


def _as_path(key: str | KeyPath) -> KeyPath:
    return (key,) if isinstance(key, str) else key
