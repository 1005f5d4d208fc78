"""Runs a user's Python tool in the sandbox."""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from scrubjay.domain.block_edits import rebase
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Invalid, NotSupported
from scrubjay.domain.records import Json
from scrubjay.domain.tools import Tool
from scrubjay.store import scoped_blocks
from scrubjay.store.sql import Tx
from scrubjay.tools.builtins.block_editor import BlockEditor
from scrubjay.tools.runnable import Invocation, ToolOutput
from scrubjay.tools.sandbox.host import Sandbox, job_result
from scrubjay.tools.schemas.source import INJECTED, find_function, parameters_of, parse_source

_AGENT_FIELDS = ("id", "name", "description", "agent_type", "system", "model", "tags", "metadata")
_BLOCK_FIELDS = ("id", "label", "value", "limit", "description", "read_only", "metadata")
# The lighter msgspec can't make a Path, takes bytes for base64, and wants a time's seconds.
_PYDANTIC_TYPES = re.compile(r"\b(Path|bytes|datetime|time)\b")


class _Needs(NamedTuple):
    function: str
    agent_state: bool
    user_id_required: bool
    pydantic: bool
    asyncio: bool
    parameters: Json | None  # as read from the source


@lru_cache(maxsize=256)
def _needs(source: str, *names: str | None) -> _Needs:
    tree = parse_source(source)
    function = find_function(tree, *names)
    hints = [node.annotation for node in ast.walk(tree) if isinstance(node, ast.arg | ast.AnnAssign)]
    words = (word for hint in hints if hint for node in ast.walk(hint) for _, word in ast.iter_fields(node))
    by_type = any(isinstance(word, str) and _PYDANTIC_TYPES.search(word) for word in words)
    try:
        parameters = parameters_of(tree, function)
    except Invalid:
        parameters = None
    return _Needs(
        function.name,
        agent_state=any(isinstance(node, ast.arg) and node.arg == "agent_state" for node in ast.walk(function.args)),
        user_id_required="user_id" in (parameters or {}).get("required", ()),
        pydantic=by_type or any(word in source for word in ("pydantic", "BaseModel", "Field(", "NamedTuple")),
        asyncio=isinstance(function, ast.AsyncFunctionDef) or "asyncio" in source,
        parameters=parameters,
    )


def _agent_state(call: Invocation, held: Sequence[Block]) -> Json:
    state = {name: getattr(call.agent, name) for name in _AGENT_FIELDS} | {"timezone": call.agent and call.agent.zone}
    return state | {"blocks": [{name: getattr(block, name) for name in _BLOCK_FIELDS} for block in held]}


def _environment(tool: Tool, call: Invocation) -> dict[str, str]:
    agent = {"LETTA_AGENT_ID": call.agent.id} if call.agent else {}
    return {**call.env, **call.user_env, **agent, "LETTA_TOOL_ID": tool.id, "LETTA_PROJECT_ID": call.store.project}


def _user_arguments(tool: Tool, needs: _Needs, call: Invocation) -> tuple[Json, Json]:
    """The call's arguments, and the `user_id` to inject. Only for the owner may the model choose one."""
    listed = "user_id" in tool.parameters.get("properties", {})
    if call.for_owner and (listed or "user_id" in call.args or not needs.user_id_required):
        return call.args, {}
    user = {"user_id": call.scope.user_id}
    args = {name: value for name, value in call.args.items() if name != "user_id"}
    return args | user if listed else args, user  # a function may take it in **kwargs


async def _save(call: Invocation, held: Sequence[Block], values: dict[str, str], tx: Tx) -> None:
    editor, before = BlockEditor(tx, call), {block.label: block.value for block in held}
    for label, value in values.items():
        await editor.edit(label, partial(rebase, before=before.get(label, ""), after=value))


async def run_python(sandbox: Sandbox, tool: Tool, call: Invocation, api: dict[str, str]) -> ToolOutput:
    """`api` holds the variables with which the tool can call this server."""
    if tool.source_type == "typescript":
        raise NotSupported(f"{tool.name} is written in TypeScript, and this server runs only Python tools.")
    source = (tool.source_code or "").removeprefix("\ufeff")
    needs = _needs(source, tool.name, tool.original_name)
    held: list[Block] = []
    if call.agent and needs.agent_state:
        held = await scoped_blocks.visible(call.store, call.scope, call.agent.id)
    # A schema that lists `agent_id` leaves it to the model, which may mean another agent.
    chosen = "agent_id" in tool.parameters.get("properties", {}) and "agent_id" in call.args
    pydantic = needs.pydantic or tool.args_json_schema is not None
    # A schema that was read from the source says nothing that the function's annotations don't check.
    checked = None if tool.parameters == needs.parameters and not tool.args_json_schema else tool.parameters
    args, user = _user_arguments(tool, needs, call)
    task = {
        "source": source,
        "function": needs.function,
        "args": args,
        "known": [*tool.parameters.get("properties", ()), *args, *user, *INJECTED],
        "args_schema": tool.args_json_schema,
        "checked_schema": checked,
        "pydantic": pydantic,
        "agent_state": _agent_state(call, held) if call.agent and needs.agent_state else None,
        "injected": user | ({} if chosen else {"agent_id": call.agent and call.agent.id}),
        "with_data": call.run is None,
    }
    env, libraries = _environment(tool, call) | api, pydantic or needs.asyncio or checked is not None
    done = await sandbox.run(
        task,
        call.workspace,
        env,
        requirements=tool.pip_requirements,
        libraries=libraries,
        tmp=call.for_owner and (not call.agent or call.scope.is_home_of(call.agent.id)),
        shared=call.shared_workspace,
        project=call.store.project,
        public_only=tool.public_only,
    )
    answer = job_result(done)
    return ToolOutput(
        answer.text if answer.ok else f"Error executing function {tool.name}: {answer.text}",
        answer.ok,
        stdout=(done.stdout,) if done.stdout else (),
        stderr=(done.stderr,) if done.stderr else (),
        data=answer.data,
        effect=partial(_save, call, held, answer.blocks) if answer.blocks and held else None,
    )
