"""Turns stored tools of every kind into tools that can run."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace as changed
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.masking import SecretMask, secrets_among
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.scopes import derived_id
from scrubjay.domain.tools import Tool
from scrubjay.store.sql import Store, Tx
from scrubjay.store.tools import TOOLS, by_names, insert_unless_named
from scrubjay.tools.builtins.fetch_webpage import fetch_webpage_tool
from scrubjay.tools.builtins.memory import memory_tools
from scrubjay.tools.builtins.run_code import run_code_tool
from scrubjay.tools.builtins.web_search import web_search_tool
from scrubjay.tools.call_tokens import CallTokens
from scrubjay.tools.mcp.clients import McpClients
from scrubjay.tools.python_tools import run_python
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput
from scrubjay.tools.sandbox.host import Sandbox
from scrubjay.tools.settings import ToolSettings


def builtin_id(project: str, name: str) -> str:
    return derived_id("tool", f"{project}/{name}")


def _row(project: str, builtin: RunnableTool, stored: Tool | None) -> Tool:
    """The row that a built-in should have. A user's tool of the same name takes its place."""
    if stored and not stored.is_builtin:
        return stored
    stored = stored or Tool(
        id=builtin_id(project, builtin.name),
        name=builtin.name,
        tags=(builtin.tool_type,),
        return_char_limit=builtin.return_char_limit,
        enable_parallel_execution=builtin.parallel,
        idempotent=builtin.idempotent,
    )
    spec = builtin.spec
    return replace(stored, description=spec.description, parameters=spec.parameters, tool_type=builtin.tool_type)


def _external(tool: Tool, run: Callable[[Invocation], Awaitable[ToolOutput]]) -> RunnableTool:
    return RunnableTool(
        ToolSpec(tool.name, tool.description, tool.parameters),
        run,
        outside=True,
        idempotent=tool.idempotent,
        parallel=tool.enable_parallel_execution,
        return_char_limit=tool.return_char_limit,
        tool_type=tool.tool_type,
    )


def _unavailable(tool: Tool) -> RunnableTool:
    async def refuse(call: Invocation) -> ToolOutput:
        raise Invalid(f"This server can't run the tool {tool.name}.")

    return RunnableTool(ToolSpec(tool.name, tool.description, tool.parameters), refuse)


def _web_tools(settings: ToolSettings) -> list[RunnableTool]:
    return [fetch_webpage_tool(settings.web), web_search_tool(settings.web, settings.exa_key)]


class Toolbox:
    def __init__(self, home: Path, settings: ToolSettings, builtins: Sequence[RunnableTool] = ()) -> None:
        """`builtins` are those that need other parts of the node."""
        self.settings = settings
        self._installed: set[str] = set()
        self.sandbox = Sandbox(home, settings)
        self.call_tokens = CallTokens(home)
        self.mcp = McpClients(settings)
        own = [*memory_tools(), run_code_tool(self.sandbox), *_web_tools(settings)]
        self.builtins = {tool.name: tool for tool in (*own, *builtins)}

    def configure(self, settings: ToolSettings) -> None:
        self.settings = settings
        self.sandbox.configure(settings)
        self.mcp.configure(settings)
        self.builtins |= {tool.name: tool for tool in _web_tools(settings)}

    async def install_builtins(self, store: Store) -> None:
        if store.project not in self._installed:
            stored = await by_names(store, list(self.builtins))
            if any(_row(store.project, b, stored.get(b.name)) != stored.get(b.name) for b in self.builtins.values()):
                await store.write(self.restore_builtins)
            self._installed.add(store.project)

    async def restore_builtins(self, tx: Tx) -> None:
        """Adds the built-ins that the project lacks, and brings the others up to date."""
        stored = await by_names(tx, list(self.builtins))
        for name, builtin in self.builtins.items():
            row = _row(tx.project, builtin, stored.get(name))
            if name not in stored:
                await insert_unless_named(tx, row)
            elif row != stored[name]:
                await TOOLS.update(tx, row)

    def check_may_add_code(self, admin: bool) -> None:
        if not admin and not self.sandbox.confined:
            raise Forbidden("This server can't confine tool code, so only an admin key may add or change it.")

    async def _run_python(self, tool: Tool, call: Invocation) -> ToolOutput:
        with self.call_tokens.environment(call, self.settings) as api:
            output = await run_python(self.sandbox, tool, call, api)
        return output.masked(SecretMask(secrets_among(api.items()), call.mask))

    def ready(self, tool: Tool) -> RunnableTool:
        if tool.mcp_server_id:
            return _external(tool, partial(self.mcp.call, tool))
        if tool.source_code is not None:
            return _external(tool, partial(self._run_python, tool))
        if not tool.is_builtin or (builtin := self.builtins.get(tool.name)) is None:
            return _unavailable(tool)
        wanted = (tool.return_char_limit, tool.enable_parallel_execution, tool.idempotent)
        if wanted == (builtin.return_char_limit, builtin.parallel, builtin.idempotent):
            return builtin
        return changed(builtin, return_char_limit=wanted[0], parallel=wanted[1], idempotent=wanted[2])

    async def close(self) -> None:
        await asyncio.gather(self.sandbox.close(), self.mcp.close())
