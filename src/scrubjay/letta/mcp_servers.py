"""MCP servers as the API shows and takes them."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict
from urllib.parse import urlsplit

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from scrubjay.domain.mcp import McpServer, OAuthClient, Transport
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
    cwd: str | None = None
    oauth: OAuthClient | UnsetType | None = UNSET
    client_secret: str | UnsetType | None = UNSET


class McpServerCreate(Struct):
    server_name: Name
    config: McpConfig
    agent_ids: tuple[str, ...] = ()


class McpServerUpdate(Struct):
    server_name: Name | None = None
    config: McpConfig | None = None
    agent_ids: tuple[str, ...] | None = None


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
    url = config.server_url and config.server_url.strip()
    given = {"command": config.command, "args": config.args, "cwd": config.cwd, "url": url}
    changes: Json = {name: value for name, value in given.items() if value is not None}
    blank = McpServer(id="", name="", transport=transport)
    for name in ("env", "auth_header", "auth_token", "custom_headers", "oauth", "client_secret"):
        if (value := getattr(config, name)) is not UNSET:
            changes[name] = value or getattr(blank, name)
    if not admin and (changes.get("url", server.url), changes.get("oauth", server.oauth)) != (server.url, server.oauth):
        changes.setdefault("client_secret", "")  # or it could be sent to an authorization server of the caller's
    return replace(server, transport=transport, trusted=admin, **changes)


def _origin(url: str) -> tuple[str, str, int | None] | None:
    return (host_of(url), urlsplit(url).scheme, urlsplit(url).port) if url else None


class McpServerJson(TypedDict):
    """A stdio server has the fields from `command` to `cwd`, and any other those from `server_url` on."""

    id: str
    server_name: str
    mcp_server_type: Transport
    agent_ids: Sequence[str]
    declared: bool
    last_error: str | None
    needs_login: bool
    command: NotRequired[str]
    args: NotRequired[Sequence[str]]
    env: NotRequired[dict[str, str] | None]
    cwd: NotRequired[str | None]
    server_url: NotRequired[str]
    auth_header: NotRequired[str | None]
    auth_token: NotRequired[None]
    custom_headers: NotRequired[None]
    oauth: NotRequired[OAuthClient]
    logged_in: NotRequired[bool]


def server_json(server: McpServer, admin: bool) -> McpServerJson:
    """Tokens and headers are never shown, and `env`, `args` and the credentials in a URL only to an admin."""
    shown: McpServerJson = {
        "id": server.id,
        "server_name": server.name,
        "mcp_server_type": server.transport,
        "agent_ids": server.agent_ids,
        "declared": server.declared,
        "last_error": server.last_error,
        "needs_login": server.needs_login,
    }
    if server.transport == "stdio":
        args, env = (server.args, server.env or None) if admin else ((), None)
        return {**shown, "command": server.command, "args": args, "env": env, "cwd": server.cwd or None}
    return {
        **shown,
        "server_url": server.url if admin else without_credentials(server.url),
        "auth_header": server.auth_header,
        "auth_token": None,
        "custom_headers": None,
        "oauth": server.oauth,
        "logged_in": server.logged_in,
    }
