"""What a connection is opened with. Calls whose endpoints are equal share one."""

import shlex
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from scrubjay.domain.errors import Invalid
from scrubjay.domain.masking import NO_SECRETS, SecretMask
from scrubjay.domain.mcp import OAuthClient, Transport
from scrubjay.store.sql import Store

# The library sends each request in its caller's context, so all users can share one connection.
USER_HEADER = ContextVar("mcp_user_header", default="")


class McpFailure(Invalid):
    """An MCP server is down, or answered badly."""


class LoginRequired(McpFailure):
    """A person has to log in with OAuth."""


class SessionLost(McpFailure):
    """The server has restarted and refused the request unread, so it is safe to send again."""


def too_large(max_bytes: int) -> str:
    return f"its answer is larger than the limit of {max_bytes:,} bytes, and was dropped. Ask for less"


@dataclass(frozen=True, slots=True)
class McpEndpoint:
    server_id: str
    name: str
    transport: Transport
    store: Store = field(repr=False, compare=False)
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    cwd: str = ""
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    oauth: OAuthClient = field(default_factory=OAuthClient)
    client_secret: str = field(default="", repr=False)
    proxies: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # HTTPS_PROXY and its like
    public_only: bool = True
    mask: SecretMask = field(default=NO_SECRETS, repr=False, compare=False)  # of its credentials

    @property
    def may_use_oauth(self) -> bool:
        """Not if it has credentials of its own in the same header."""
        has_own = "@" in urlsplit(self.url).netloc or any(name.lower() == "authorization" for name, _ in self.headers)
        return bool(self.url) and not has_own

    @property
    def login_command(self) -> str:
        return f"scrubjay mcp login {shlex.quote(self.name)}"

    def failure(self, what: str) -> McpFailure:
        return McpFailure(f"The MCP server {self.name!r} {self.mask(what)}.")
