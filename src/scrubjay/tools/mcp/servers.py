"""Changes a registered MCP server."""

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.records import now
from scrubjay.store import mcp_servers as server_store
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.sql import Tx
from scrubjay.store.tools import TOOLS


async def update_server(tx: Tx, old: McpServer, new: McpServer) -> None:
    """A new name also changes the tag of the server's tools."""
    if (await MCP_SERVERS.lock(tx, old.id)).updated_at != old.updated_at:
        raise Conflict("The MCP server was changed meanwhile. Try again.")
    await server_store.save(tx, replace(new, updated_at=now()))
    if new.name != old.name:
        for tool in await server_store.tools_of(tx, old.id):
            tags = tuple(f"mcp:{new.name}" if tag == f"mcp:{old.name}" else tag for tag in tool.tags)
            await TOOLS.update(tx, replace(tool, tags=tags))
