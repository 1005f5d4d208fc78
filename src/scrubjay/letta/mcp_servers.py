"""MCP servers as the API shows and takes them."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from scrubjay.domain.mcp import McpServer, Transport
from scrubjay.domain.records import Json
from scrubjay.domain.urls import without_credentials
from scrubjay.tools.addresses import host_of

Name = Annotated[str, Meta(min_length=1, max_length=200)]


class McpConfig(Struct):
    mcp_server_type: Transport | None = None
    command: str | None = None
    args: tuple[str, ...] | None = None
    env: dict[str, str] | UnsetType | None = UNSET
    server_url: str | None = None
    auth_header: str | UnsetType | None = UNSET
    auth_token: str | UnsetType | None = UNSET
    custom_headers: dict[str, str] | UnsetType | None = UNSET


class McpServerCreate(Struct):
    server_name: Name
    config: McpConfig


class McpServerUpdate(Struct):
    server_name: Name | None = None
    config: McpConfig | None = None


def apply_config(server: McpServer, config: McpConfig, admin: bool) -> McpServer:
    """`server` with what `config` sets. Null clears a secret, and leaves a command or URL as it is."""
    over_http: Transport = "sse" if server.transport == "sse" else "streamable_http"
    implied = "stdio" if config.command else over_http if config.server_url else server.transport
    transport = config.mcp_server_type or implied
    if config.server_url and not admin and _origin(config.server_url) != _origin(server.url):
        # Otherwise a caller who can't read the token could have it sent to a server of their own.
        server = replace(server, auth_token="", custom_headers={})
    if config.server_url == without_credentials(server.url) and not admin:  # sent back as it was shown
        config = replace(config, server_url=server.url)
    given = {"command": config.command, "args": config.args, "url": config.server_url and config.server_url.strip()}
    changes: Json = {name: value for name, value in given.items() if value is not None}
    for name, empty in (("env", {}), ("auth_header", None), ("auth_token", ""), ("custom_headers", {})):
        if (value := getattr(config, name)) is not UNSET:
            changes[name] = value or empty
    return replace(server, transport=transport, trusted=admin, **changes)


def _origin(url: str) -> tuple[str, str, int | None] | None:
    return (host_of(url), urlsplit(url).scheme, urlsplit(url).port) if url else None


def server_json(server: McpServer, admin: bool) -> Json:
    """Tokens and headers are never shown, and `env`, `args` and the credentials in a URL only to an admin."""
    shown = {"id": server.id, "server_name": server.name, "mcp_server_type": server.transport}
    if server.transport == "stdio":
        args, env = (server.args, server.env or None) if admin else ((), None)
        config: Json = {"command": server.command, "args": args, "env": env}
    else:
        url = server.url if admin else without_credentials(server.url)
        config = {"server_url": url, "auth_header": server.auth_header}
        config |= {"auth_token": None, "custom_headers": None}
    return shown | config | {"last_error": server.last_error}
