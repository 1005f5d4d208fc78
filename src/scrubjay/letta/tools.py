"""Tools as the API shows and takes them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta, Struct

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json
from scrubjay.domain.tools import Tool
from scrubjay.letta.fields import given
from scrubjay.tools.runnable import ToolOutput
from scrubjay.tools.sandbox.packages import check_requirement
from scrubjay.tools.schemas.annotations import read_docstring
from scrubjay.tools.schemas.definitions import define
from scrubjay.tools.schemas.source import find_function, parse_source


class Requirement(Struct):
    name: str
    version: str | None = None

    def text(self) -> str:
        version = (self.version or "").strip()
        return check_requirement(self.name.strip() + ("==" if version[:1].isalnum() else "") + version)


class ToolUpdate(Struct, kw_only=True):
    """A field that is null or left out stays as it is."""

    source_code: str | None = None
    source_type: str | None = None
    description: str | None = None
    json_schema: Json | None = None
    args_json_schema: Json | None = None
    pip_requirements: Annotated[list[Requirement], Meta(max_length=100)] | None = None
    npm_requirements: list[Any] | None = None
    tags: tuple[str, ...] | None = None
    metadata_: Json | None = None
    return_char_limit: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    default_requires_approval: bool | None = None
    enable_parallel_execution: bool | None = None
    idempotent: bool | None = None

    @property
    def changes_code(self) -> bool:
        return any((self.source_code is not None, self.pip_requirements, self.json_schema, self.args_json_schema))


class ToolCreate(ToolUpdate, kw_only=True):
    source_code: str


class ToolRun(Struct):
    args: Json | None = None


_AS_GIVEN = (
    "source_code",
    "source_type",
    "description",
    "args_json_schema",
    "tags",
    "return_char_limit",
    "default_requires_approval",
    "enable_parallel_execution",
    "idempotent",
)


def _docstring(tool: Tool) -> str:
    return read_docstring(find_function(parse_source(tool.source_code or ""), tool.name, tool.original_name))[0]


def changes_for(tool: Tool, body: ToolUpdate) -> Json:
    """The fields of `tool` that `body` sets. Reading source and schemas can take a while: do it outside a commit."""
    if body.source_type not in (None, "python", "json") or body.npm_requirements:
        raise Invalid("Only Python tools can run here. Serve a tool in another language from an MCP server.")
    changes: Json = {}
    if body.source_code is not None or body.json_schema or body.args_json_schema:
        source = tool.source_code or "" if body.source_code is None else body.source_code
        spec = define(source, body.json_schema, body.args_json_schema, tool.original_name)
        name = tool.name if spec.name == tool.original_name and not body.json_schema else spec.name
        changes = {"name": name, "description": spec.description or tool.description}
        if tool.source_code and not body.json_schema and spec.description == _docstring(tool):
            changes["description"] = tool.description  # the author's own, which only a new docstring replaces
        changes |= {"parameters": spec.parameters}
        if body.source_code is not None:
            changes["args_json_schema"] = None  # it described the old source
    if body.pip_requirements is not None:
        changes["pip_requirements"] = tuple(each.text() for each in body.pip_requirements)
    if body.metadata_ is not None:
        changes["metadata"] = body.metadata_
    return changes | given(body, *_AS_GIVEN)


class ToolResultJson(TypedDict):
    status: Literal["success", "error"]
    func_return: Any
    stdout: Sequence[str]
    stderr: Sequence[str]
    agent_state: None
    sandbox_config_fingerprint: None


def _returned(outcome: ToolOutput) -> Any:
    with suppress(Invalid):
        if outcome.data:
            return parse_json(outcome.data.encode())
    return outcome.text


def result_json(outcome: ToolOutput) -> ToolResultJson:
    """A failure's text is the last entry of `stderr`, and `func_return` is null."""
    return {
        "status": "success" if outcome.ok else "error",
        "func_return": _returned(outcome) if outcome.ok else None,
        "stdout": outcome.stdout or (),
        "stderr": [*(outcome.stderr or ()), *([] if outcome.ok else [outcome.text])],
        "agent_state": None,
        "sandbox_config_fingerprint": None,
    }


class RequirementJson(TypedDict):
    name: str
    version: str | None


class ToolSchemaJson(TypedDict):
    name: str
    description: str
    parameters: Json


class ToolJson(TypedDict):
    id: str
    name: str
    description: str
    tool_type: str
    source_type: str
    source_code: str | None
    args_json_schema: Json | None
    tags: Sequence[str]
    return_char_limit: int
    default_requires_approval: bool | None
    enable_parallel_execution: bool
    idempotent: bool
    json_schema: ToolSchemaJson
    metadata_: Json
    pip_requirements: Sequence[RequirementJson] | None
    npm_requirements: Sequence[RequirementJson] | None
    created_by_id: str | None
    last_updated_by_id: str | None
    project_id: str | None


def _requirement_json(requirement: str) -> RequirementJson:
    name, _, version = requirement.partition("==")
    return {"name": name, "version": version or None}


def tool_json(tool: Tool) -> ToolJson:
    return {
        "id": tool.id,
        "name": tool.name,
        "description": tool.description,
        "tool_type": tool.tool_type,
        "source_type": tool.source_type,
        "source_code": tool.source_code,
        "args_json_schema": tool.args_json_schema,
        "tags": tool.tags,
        "return_char_limit": tool.return_char_limit,
        "default_requires_approval": tool.default_requires_approval,
        "enable_parallel_execution": tool.enable_parallel_execution,
        "idempotent": tool.idempotent,
        "json_schema": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
        "metadata_": tool.metadata,
        "pip_requirements": [_requirement_json(each) for each in tool.pip_requirements] or None,
        "npm_requirements": None,
        "created_by_id": None,
        "last_updated_by_id": None,
        "project_id": None,
    }
