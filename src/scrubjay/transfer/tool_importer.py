"""Stores a bundle's tools and MCP servers. It reuses those that are here already, and renames those that clash."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from scrubjay.domain.mcp import McpServer
from scrubjay.domain.records import now
from scrubjay.domain.tools import Tool
from scrubjay.store import tools
from scrubjay.store.mcp_servers import MCP_SERVERS, tools_of
from scrubjay.store.sql import Tx
from scrubjay.store.tools import TOOLS
from scrubjay.tools.toolbox import builtin_id
from scrubjay.transfer import name_conflicts
from scrubjay.transfer.bundle import Bundle, BundledAgent
from scrubjay.transfer.name_conflicts import Renames


class ToolImporter:
    def __init__(
        self, tx: Tx, check_may_add_code: Callable[[], None], warnings: list[str], *, overwrite: bool, keep_ids: bool
    ) -> None:
        self._tx, self._check_may_add_code, self._warnings = tx, check_may_add_code, warnings
        self._overwrite, self._keep_ids = overwrite, keep_ids
        self._ids: dict[str, str] = {}  # from a tool's id in the bundle to its stored one
        self.missing: dict[str, str] = {}  # the names of built-ins that this server doesn't have, by id
        self._names: dict[str, tuple[str, str]] = {}  # each tool's name in the bundle and in the store, by id

    async def store(self, bundle: Bundle) -> None:
        """A tool that differs from a stored one of the same name is renamed, unless it may overwrite that one."""
        servers = {server.id: await self._server(server) for server in bundle.mcp_servers}
        reserved = {tool.name for tool in bundle.tools}
        for tool in bundle.tools:
            if tool.is_builtin:
                if id := await self._builtin(tool):
                    self._ids[tool.id] = id
                continue
            served = _served_by(tool, servers[tool.mcp_server_id]) if tool.mcp_server_id else tool
            stored = await self._tool(served, reserved)
            self._ids[tool.id], self._names[tool.id] = stored.id, (tool.name, stored.name)
            if stored.name != tool.name:
                self._warnings.append(
                    f"Another tool has the name {tool.name}, so this one is {stored.name} here. "
                    "Change any instructions that name it."
                )

    async def _server(self, server: McpServer) -> McpServer:
        if stored := await MCP_SERVERS.find(self._tx, server.id):
            if not name_conflicts.same_server(stored, server):
                self._warnings.append(f"The MCP server {server.name} is set up differently here, and was left so.")
            return stored
        for name in name_conflicts.candidate_names(server.name):
            if (stored := await MCP_SERVERS.named(self._tx, name)) is None:
                break
            if name_conflicts.same_server(stored, server):
                return stored
        if name != server.name:
            self._warnings.append(f"Another MCP server has the name {server.name}, so this one is {name} here.")
        await MCP_SERVERS.insert(self._tx, server := replace(server, name=name))
        if server.command:
            command = " ".join([server.command, *server.args])
            place = f" in {server.cwd}" if server.cwd else ""
            text = f"will run `{command}`{place} on this machine when it is used. Its variables don't travel: set them."
        elif server.url:
            text = f"is at {server.url}. Logins, tokens and headers don't travel: give it any that it needs."
        else:
            text = "came without an address, so its tools fail until you give it one."
        self._warnings.append(f"The MCP server {server.name} {text}")
        return server

    async def _builtin(self, tool: Tool) -> str | None:
        stored = await TOOLS.named(self._tx, tool.name)
        if stored is None:
            self.missing[tool.id] = tool.name
            return None
        untouched = stored.id == builtin_id(self._tx.project, tool.name)
        if self._keep_ids and untouched and stored.id != tool.id and not await tools.holders(self._tx, stored.id):
            await TOOLS.delete(self._tx, stored.id)
            await TOOLS.insert(self._tx, stored := replace(stored, id=tool.id))
        return stored.id

    async def _tool(self, tool: Tool, reserved: Collection[str]) -> Tool:
        """Finds or stores the tool. `reserved` holds the names of the bundle's tools, which a rename must avoid."""
        tx = self._tx
        if stored := await TOOLS.find(tx, tool.id):
            if not name_conflicts.same_tool(stored, tool):
                self._warnings.append(f"The tool {stored.name} is here from an earlier import, and was left as it is.")
            return stored
        for stored in await tools_of(tx, tool.mcp_server_id) if tool.mcp_server_id else ():
            if name_conflicts.same_tool(stored, tool):
                return stored
        for name in name_conflicts.candidate_names(tool.name):
            if name != tool.name and name in reserved:
                continue
            if (stored := await TOOLS.named(tx, name)) is None:
                break
            if name_conflicts.same_tool(stored, tool):
                return stored
            if self._overwrite and stored.source_code is not None and tool.source_code is not None:
                self._check_may_add_code()
                tool = replace(_named(tool, name), id=stored.id, created_at=stored.created_at, updated_at=now())
                await TOOLS.update(tx, tool)
                self._warnings.append(f"The tool {name} was overwritten, for every agent that has it.")
                return tool
        if tool.source_code is not None:
            self._check_may_add_code()
        await TOOLS.insert(tx, tool := _named(tool, name))
        return tool

    def stored_ids(self, member: BundledAgent) -> list[str]:
        return [self._ids[id] for id in member.tool_ids if id in self._ids]

    def with_stored_names(self, member: BundledAgent) -> BundledAgent:
        """Applies the renames that `store` made."""
        renames = self._renames_for(member)
        names = tuple(renames.get(name, name) for name in member.tool_names)
        return replace(member, agent=name_conflicts.rename_in_agent(member.agent, renames), tool_names=names)

    def _renames_for(self, member: BundledAgent) -> Renames:
        """If the bundle has two tools of one name, the name means the one that this agent has."""
        own = (self._names[id] for id in member.tool_ids if id in self._names)
        return {old: new for old, new in dict([*self._names.values(), *own]).items() if old != new}

    def renames(self, bundle: Bundle) -> dict[str, Renames]:
        """Those that `store` made, by agent."""
        return {member.agent.id: self._renames_for(member) for member in bundle.agents}


def _named(tool: Tool, name: str) -> Tool:
    return tool if name == tool.name else replace(tool, name=name, original_name=tool.original_name or tool.name)


def _served_by(tool: Tool, server: McpServer) -> Tool:
    tags = (f"mcp:{server.name}", *(tag for tag in tool.tags if not tag.startswith("mcp:")))
    return replace(tool, mcp_server_id=server.id, tags=tags)
