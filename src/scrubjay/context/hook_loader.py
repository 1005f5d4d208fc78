"""Finds the callables that the config names as `module:function` or `file.py:function`."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from types import ModuleType

from scrubjay.config.file import Config
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import BadKey, unknown
from scrubjay.context.hooks import Hook, HookName, Hooks

HookTable = Mapping[str, str | tuple[str, ...]]

ARGUMENTS: dict[HookName, tuple[str, ...]] = {
    "before_model_resolve": ("agent", "request"),
    "bootstrap": ("agent", "request", "files"),
    "before_prompt_build": ("ctx", "message"),
    "before_tool_call": ("ctx", "name", "args"),
    "after_tool_call": ("ctx", "name", "args", "result"),
    "before_compaction": ("ctx",),
    "after_compaction": ("ctx", "summary"),
    "agent_end": ("ctx", "run"),
    "message_received": ("ctx", "text", "message"),
    "message_sending": ("text", "delivery", "run_id"),
    "message_sent": ("text", "delivery", "run_id", "status", "error"),
    "command": ("ctx", "command"),
    "server_start": ("runtime",),
    "server_end": ("runtime",),
}


class HookLoader:
    def __init__(self, config: Config, earlier: "HookLoader | None" = None) -> None:
        """A file that `earlier` has run is run again only if it has changed, so that it keeps its state."""
        self._config = config
        self.files: dict[Path, ModuleType] = {}
        self._by_source: dict[tuple[Path, bytes], ModuleType] = dict(earlier._by_source) if earlier else {}

    def load(self, table: HookTable, at: KeyPath) -> Hooks:
        """Raises BadKey, so that a wrong hook is found at the start and not in the middle of a turn."""
        for name in table:
            if name not in ARGUMENTS:
                raise BadKey((*at, name), unknown("key", name, ARGUMENTS))
            if name.startswith("server_") and at != ("hooks",):
                raise BadKey((*at, name), "this hook belongs in the top-level [hooks] table.")
        named = {name: [given] if isinstance(given, str) else given for name in ARGUMENTS if (given := table.get(name))}
        return Hooks({name: [self._hook(name, each, (*at, name)) for each in given] for name, given in named.items()})

    def _hook(self, name: HookName, reference: str, at: KeyPath) -> Hook:
        module, _, attribute = reference.rpartition(":")
        if not module or not attribute:
            raise BadKey(at, f'write {reference!r} as "module:function" or "file.py:function".')
        try:
            function = reduce(getattr, attribute.split("."), self._module(module))
            if not callable(function):
                raise TypeError("it is not callable")
            parameters = inspect.signature(function).parameters.values()
        except (Exception, SystemExit) as error:  # importing runs the user's code, which can raise anything
            raise BadKey(at, f"can't load {reference}: {type(error).__name__}: {error}") from error
        for each in parameters:
            required = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            if required and (each.name not in ARGUMENTS[name] or each.kind is each.POSITIONAL_ONLY):
                given = ", ".join(ARGUMENTS[name])
                raise BadKey(at, f"{reference} needs {each.name!r}, but this hook is given, by keyword: {given}.")
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        return Hook(reference, function, None if takes_all else frozenset(each.name for each in parameters))

    def _module(self, name: str) -> ModuleType:
        """A file beside the config comes before an installed module."""
        path = self._config.resolve(name if name.endswith(".py") else name.replace(".", "/") + ".py")
        if not name.endswith(".py") and not path.is_file():
            return importlib.import_module(name)
        if path not in self.files:
            self.files[path] = self._run(path, path.read_bytes())
        return self.files[path]

    def _run(self, path: Path, source: bytes) -> ModuleType:
        if (path, source) not in self._by_source:
            spec = importlib.util.spec_from_file_location(f"scrubjay_hooks_{len(self._by_source)}_{path.stem}", path)
            assert spec
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            exec(compile(source, path, "exec"), module.__dict__)  # cached bytecode can miss a quick edit
            self._by_source[path, source] = module
        return self._by_source[path, source]
