"""Loads a tool's source and calls its function."""

import __future__

import ast
import importlib
import inspect
import json
import linecache
import os
import symtable
import sys
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from .agent_state import AgentState
from .arguments import Json, SchemaTypes, bind
from .validation import check_arguments

FILENAME = "<tool>"

_TYPING = {name: getattr(typing, name) for name in typing.__all__ if name in vars(typing)}
# Letta's own wrapper imports these, so tools that were written for it use them without an import.
_MODULES = ("asyncio", "base64", "hashlib", "os", "pickle", "struct", "sys")
_CATCH_ALL = ["VAR_POSITIONAL", "VAR_KEYWORD"]
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


def new_module(source: str, name: str) -> Json:
    """A real module, since dataclasses and Pydantic look names up in `sys.modules`."""
    linecache.cache[FILENAME] = (len(source), None, source.splitlines(keepends=True), FILENAME)
    module = sys.modules[name] = types.ModuleType(name)
    return vars(module)


def _uses_global(table: symtable.SymbolTable, name: str) -> bool:
    here = name in table.get_identifiers() and table.lookup(name).is_global()
    return here or any(_uses_global(inner, name) for inner in table.get_children())


def _client(source: str) -> Any:
    """Made only for a tool that uses it, as importing the SDK takes far longer than a call."""
    if "client" not in source or not _uses_global(symtable.symtable(source, FILENAME, "exec"), "client"):
        return None
    # Without an address of its own, the SDK would send the key to Letta's hosted service.
    if os.environ.get("LETTA_API_KEY") and os.environ.get("LETTA_BASE_URL"):
        with suppress(ImportError):
            from letta_client import Letta

            return Letta()
    return None


def _usual_names(source: str) -> Json:
    """The SDK sends a function without its file's imports."""
    names: Json = {name: importlib.import_module(name) for name in _MODULES if f"{name}." in source}
    if "Letta(" in source:
        with suppress(ImportError):
            names["Letta"] = importlib.import_module("letta_client").Letta
    return _TYPING | names | {"AgentState": AgentState, "client": _client(source)}


def _as_declared(function: Callable[..., Any], task: Json, namespace: Json) -> Callable[..., Any]:
    """A decorator without `functools.wraps` hides the parameters from which the schema was made."""
    if getattr(function, "__name__", None) == task["function"]:
        return function
    if [each.kind.name for each in inspect.signature(function).parameters.values()] != _CATCH_ALL:
        return function
    definitions = (n for n in ast.parse(task["source"]).body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    bare = [node for node in definitions if node.name == task["function"]][-1]
    if any(arg.arg not in task["known"] for arg in bare.args.args + bare.args.kwonlyargs):
        return function  # the decorator supplies an argument
    bare.decorator_list = []
    defined: dict[str, Callable[..., Any]] = {}
    exec(compile(ast.Module([bare], []), FILENAME, "exec", _LAZY_ANNOTATIONS), namespace, defined)
    return defined[bare.name]


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _result(value: Any, with_data: bool) -> Json:
    """The text is what Python prints of the plain data. Programs written for Letta parse it in that form."""
    if isinstance(value, str):
        return {"text": str(value)}
    try:
        plain = msgspec.to_builtins(value, enc_hook=_plain, str_keys=True, builtin_types=(bytes, bytearray))
        data = json.dumps(plain, allow_nan=False, default=str)
    except (TypeError, ValueError, RecursionError):
        return {"text": str(value)}
    return {"text": str(json.loads(data)), "data": data if with_data else None}


def call(task: Json) -> Json:
    if task.get("checked_schema"):
        skipped = ("self", "agent_state", *task["injected"])
        task = task | {"args": check_arguments(task["args"], task["checked_schema"], skipped)}
    source = task["source"]
    namespace = new_module(source, "tool")
    namespace |= _usual_names(source)
    schema = SchemaTypes(task["args_schema"] or {})
    if task["pydantic"]:
        from pydantic import BaseModel, Field

        namespace |= {"BaseModel": BaseModel, "Field": Field} | schema.named
    exec(compile(source, FILENAME, "exec", _LAZY_ANNOTATIONS), namespace)

    function = namespace[task["function"]]
    state = AgentState(task["agent_state"]) if task["agent_state"] else None
    injected = {"self": None, "agent_state": state, **task["injected"]}
    declared = _as_declared(function, task, namespace)
    args, keywords = bind(declared, namespace, task["args"], injected, schema, task["pydantic"])
    value = function(*args, **keywords)
    if inspect.iscoroutine(value):
        import asyncio

        value = asyncio.run(value)
    if isinstance(value, types.GeneratorType | map | filter | zip):
        value = list(value)
    return _result(value, task["with_data"]) | {"blocks": state.changed_blocks() if state else {}}


def warm_up() -> None:
    """Most of a short call's time goes to page faults after the fork. A child with no job yet takes them early."""
    task = {"source": "def f(a: int): return [a]", "function": "f", "args": {"a": 1}}
    call(task | {"args_schema": None, "pydantic": False, "agent_state": None, "injected": {}, "with_data": False})
