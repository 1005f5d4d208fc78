"""Tools, apart from any agent."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from scrubjay.agents import tools
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, Value, new_id, now
from scrubjay.domain.tools import Tool
from scrubjay.letta.fields import Names, ToolId
from scrubjay.letta.message_types import ToolOutcomeJson, ToolReturnJson
from scrubjay.letta.tools import ToolCreate, ToolJson, ToolSchemaJson, ToolUpdate, changes_for, tool_json
from scrubjay.memory.forgetting import traces
from scrubjay.store import project_secrets
from scrubjay.store import tools as tool_store
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Tx
from scrubjay.store.tools import TOOLS
from scrubjay.tools.direct import run_directly
from scrubjay.tools.runnable import Invocation
from scrubjay.tools.schemas.source import find_function, parse_source

router = Router("/v1/tools")


class ToolQuery(Value, frozen=True):
    name: str | None = None
    names: Names = ()
    tool_ids: Names = ()
    search: str | None = None
    tool_types: Names = ()
    exclude_tool_types: Names = ()
    return_only_letta_tools: bool = False
    exclude_letta_tools: bool = False

    def where(self) -> Where:
        builtin = True if self.return_only_letta_tools else False if self.exclude_letta_tools else None
        types = self.tool_types, self.exclude_tool_types
        return tool_store.matching(self.name, self.names, self.tool_ids, self.search, *types, builtin)


@router.get("/")
async def list_tools(call: Call, page: Page, query: ToolQuery) -> list[ToolJson]:
    return [tool_json(tool) for tool in await TOOLS.page(call.store, page, query.where())]


@router.get("/count")
async def count_tools(call: Call, query: ToolQuery) -> int:
    return await TOOLS.count(call.store, query.where())


@router.post("/add-base-tools")
async def add_base_tools(call: Call) -> list[ToolJson]:
    toolbox = call.node.toolbox
    await call.store.write(toolbox.restore_builtins)
    stored = await tool_store.by_names(call.store, list(toolbox.builtins))
    return [tool_json(tool) for tool in stored.values() if tool.is_builtin]


def _authorship(call: Call, body: ToolUpdate) -> Json:
    """Only by sending its source does the admin vouch for a tool."""
    if not call.caller.admin and body.changes_code:
        return {"public_only": True}
    return {"public_only": False} if body.source_code is not None else {}


@router.post("/")
@router.put("/", name="upsert_tool")
async def create_tool(call: Call, body: ToolCreate) -> ToolJson:
    """Adds a Python tool, or overwrites the one of the same name."""
    call.node.toolbox.check_may_add_code(call.caller.admin)
    blank = Tool(id=new_id("tool"), name="")
    changes = changes_for(blank, body) | _authorship(call, body)
    if not changes["description"] and not body.json_schema:
        raise Invalid(f"The function {changes['name']} needs a docstring, which tells the model what it does.")
    return tool_json(await call.store.write(lambda tx: tools.upsert_tool(tx, replace(blank, **changes), changes)))


class SourceRun(ToolCreate, kw_only=True):
    args: Json = {}
    env_vars: dict[str, str] | None = None
    name: str | None = None
    project_secrets: bool = False  # it gets them, as a stored tool does


class SourceRunResultJson(ToolOutcomeJson):
    id: str
    date: datetime
    message_type: Literal["tool_return_message"]
    name: str
    tool_returns: Sequence[ToolReturnJson]


@router.post("/run")
async def run_source(call: Call, body: SourceRun) -> SourceRunResultJson:
    """Runs a tool's source without storing it."""
    toolbox = call.node.toolbox
    toolbox.check_may_add_code(call.caller.admin)
    function = find_function(parse_source(body.source_code), body.name)
    if body.name not in (None, function.name):
        raise Invalid(f"The source code has no function {body.name}.")
    blank = Tool(id=new_id("tool"), name="", public_only=not call.caller.admin)
    tool = replace(blank, **changes_for(blank, replace(body, json_schema=body.json_schema or {"name": function.name})))
    secrets = await project_secrets.values(call.store) if body.project_secrets else {}
    # Not of `env_vars`, which go back only to whoever sent them.
    mask = call.node.snapshot.mask(call.store, secrets.items())
    invocation = Invocation(new_id("call"), body.args, call.store, env=secrets | (body.env_vars or {}), mask=mask)
    outcome = await run_directly(toolbox.ready(tool), invocation)
    result: ToolOutcomeJson = {
        "tool_call_id": invocation.call_id,
        "tool_return": outcome.text,
        "status": "success" if outcome.ok else "error",
        "stdout": outcome.stdout,
        "stderr": outcome.stderr,
    }
    return {
        "id": new_id("message"),
        "date": now(),
        "message_type": "tool_return_message",
        "name": tool.name,
        **result,
        "tool_returns": [{**result, "type": "tool"}],
    }


class Source(Value, frozen=True):
    code: str
    source_type: str | None = None


@router.post("/generate-schema", reads=True)
async def generate_schema(call: Call, body: Source) -> ToolSchemaJson:
    """The `json_schema` that a tool with this source would get."""
    changes = changes_for(Tool(id="", name=""), ToolUpdate(source_code=body.code, source_type=body.source_type))
    return {"name": changes["name"], "description": changes["description"], "parameters": changes["parameters"]}


@router.get("/{tool_id}")
async def retrieve_tool(call: Call, tool_id: ToolId) -> ToolJson:
    return tool_json(await TOOLS.get(call.store, tool_id))


@router.patch("/{tool_id}")
async def update_tool(call: Call, tool_id: ToolId, body: ToolUpdate) -> ToolJson:
    tool, toolbox = await TOOLS.get(call.store, tool_id), call.node.toolbox
    if tool.source_code is None and (body.changes_code or body.description not in (None, tool.description)):
        raise Invalid(f"{tool.name} is not a Python tool, so its code, schema and description can't be changed.")
    if body.changes_code:
        toolbox.check_may_add_code(call.caller.admin)
    changes = changes_for(tool, body) | _authorship(call, body)
    name = changes.get("name", tool.name)
    names = (name, tool.original_name)
    if body.source_code and find_function(parse_source(body.source_code), *names).name not in names:
        raise Invalid(f"json_schema names {name}, and the source code has no such function.")

    async def work(tx: Tx) -> Tool:
        updated = await tools.update_tool(tx, tool_id, changes)
        if tool.name in toolbox.builtins:
            await toolbox.restore_builtins(tx)
        return updated

    return tool_json(await call.store.write(work))


@router.delete("/{tool_id}")
async def delete_tool(call: Call, tool_id: ToolId) -> None:
    """Agents lose the tool. A built-in of its name is listed again at once."""

    async def work(tx: Tx) -> None:
        await TOOLS.delete(tx, tool_id)
        await call.node.toolbox.restore_builtins(tx)

    async with traces.without_tools(call.store, [await TOOLS.get(call.store, tool_id)]):
        await call.store.write(work)
