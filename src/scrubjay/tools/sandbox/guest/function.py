"""Loads a tool's source and calls its function."""

import __future__

import inspect
import json
import linecache
import os
import sys
import types
import typing
from contextlib import suppress
from typing import Any

import msgspec

from .agent_state import AgentState
from .arguments import Json, SchemaTypes, bind

FILENAME = "<tool>"

_TYPING = {name: getattr(typing, name) for name in typing.__all__ if name in vars(typing)}


def new_module(source: str, name: str) -> Json:
    """A real module, since dataclasses and Pydantic look names up in `sys.modules`."""
    linecache.cache[FILENAME] = (len(source), None, source.splitlines(keepends=True), FILENAME)
    module = sys.modules[name] = types.ModuleType(name)
    return vars(module)


def _client(source: str) -> Any:
    # Without an address of its own, the SDK would send the key to Letta's hosted service.
    if "client" in source and os.environ.get("LETTA_API_KEY") and os.environ.get("LETTA_BASE_URL"):
        with suppress(ImportError):
            from letta_client import Letta

            return Letta()
    return None


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _result(value: Any, with_data: bool) -> Json:
    """The text is what Python prints of the plain data. Programs written for Letta parse it in that form."""
    if isinstance(value, str):
        return {"text": str(value)}
    try:
        data = json.dumps(msgspec.to_builtins(value, enc_hook=_plain, str_keys=True), allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return {"text": str(value)}
    return {"text": str(json.loads(data)), "data": data if with_data else None}


def call(task: Json) -> Json:
    source = task["source"]
    namespace = new_module(source, "tool")
    # The SDK sends a function without its file's imports, so the usual names are there already.
    namespace |= _TYPING | {"AgentState": AgentState, "client": _client(source)}
    fallbacks: Json = {}
    if task["pydantic"]:
        from pydantic import BaseModel, Field

        schema = SchemaTypes(task["args_schema"] or {})
        namespace |= {"BaseModel": BaseModel, "Field": Field} | schema.named
        fallbacks = schema.of_arguments
    exec(compile(source, FILENAME, "exec", __future__.annotations.compiler_flag), namespace)

    function = namespace[task["function"]]
    state = AgentState(task["agent_state"]) if task["agent_state"] else None
    injected = {"self": None, "agent_state": state, **task["injected"]}
    args, keywords = bind(function, namespace, task["args"], injected, fallbacks, task["pydantic"])
    value = function(*args, **keywords)
    if inspect.iscoroutine(value):
        import asyncio

        value = asyncio.run(value)
    return _result(value, task["with_data"]) | {"blocks": state.changed_blocks() if state else {}}


def rehearse() -> None:
    """Most of a short call's time goes to page faults after the fork. A child with no job yet takes them early."""
    task = {"source": "def f(a: int): return [a]", "function": "f", "args": {"a": 1}}
    call(task | {"pydantic": False, "agent_state": None, "injected": {}, "with_data": False})
