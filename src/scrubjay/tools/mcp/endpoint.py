"""What a connection is opened with. Calls whose endpoints are equal share one."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from scrubjay.domain.errors import Invalid
from scrubjay.domain.masking import NO_SECRETS, SecretMask
from scrubjay.domain.mcp import Transport

# The library sends each request in its caller's context, so all users can share one connection.
USER_HEADER = ContextVar("mcp_user_header", default="")


class McpFailure(Invalid):
    """An MCP server is down, or answered badly."""


class SessionLost(McpFailure):
    """The server has restarted and refused the request unread, so it is safe to send again."""


@dataclass(frozen=True, slots=True)
class McpEndpoint:
    server_id: str
    name: str
    transport: Transport
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    public_only: bool = True
    mask: SecretMask = field(default=NO_SECRETS, repr=False, compare=False)  # of its credentials

    def failure(self, what: str) -> McpFailure:
        return McpFailure(f"The MCP server {self.name!r} {self.mask(what)}.")
