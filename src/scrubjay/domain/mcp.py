"""An MCP server as it is stored."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Record, Value
from scrubjay.domain.urls import is_web_address

Transport = Literal["stdio", "sse", "streamable_http"]

OAUTH_TOKENS = "tokens:"  # starts the name under which `oauth_state` holds a login

_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *(?:\|([^{}]*))?\}\}")
_VARIABLE = re.compile(r"\$\{(?:env:)?((?:input:)?[\w.-]+)(?::-([^{}]*))?\}")


def only_names_secrets(value: str) -> bool:
    """Whether it has nothing but variables and placeholders with no default, perhaps after a word such as `Bearer`."""
    for pattern in (_VARIABLE, _PLACEHOLDER):
        value = pattern.sub(lambda found: found[0] if found[2] else "", value)
    return value.strip().lower() in ("", "bearer", "basic", "token")


class OAuthClient(Value, frozen=True, forbid_unknown_fields=True):
    """Most servers need none of this, as they register clients by themselves."""

    client_id: str | None = None
    issuer: str | None = None  # the authorization server; by default, the one that the MCP server names
    scopes: tuple[str, ...] = ()
    redirect_uri: str | None = None  # as it is registered for the client
    client_metadata_url: str | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"

    def __post_init__(self) -> None:
        for name in ("issuer", "redirect_uri", "client_metadata_url"):
            if (url := getattr(self, name)) is not None and not is_web_address(url):
                raise ValueError(f"{name} must start with http:// or https://")
        if self.client_metadata_url and not re.fullmatch(r"https://[^/@]+/[^#\s]+", self.client_metadata_url):
            raise ValueError("client_metadata_url must start with https:// and have a path")
        if self.grant == "client_credentials" and not self.client_id:
            raise ValueError("the client_credentials grant needs a client_id")
        if not all(re.fullmatch(r"[!#-\[\]-~]+", scope) for scope in self.scopes):
            raise ValueError("a scope is one word of ASCII, without quotes")


class DeclaredServer(Value, frozen=True, forbid_unknown_fields=True):
    """An `[mcp.servers.NAME]` table."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = "."
    url: str = ""
    transport: Literal["streamable_http", "sse"] | None = None
    headers: dict[str, str] = {}
    oauth: OAuthClient = OAuthClient()
    client_secret: str = ""
    agents: tuple[str, ...] | None = None  # None: the default agent

    def __post_init__(self) -> None:
        if bool(self.command.strip()) == bool(self.url):
            raise ValueError("give either url or command")
        if self.url and not (is_web_address(self.url) or _VARIABLE.search(self.url)):
            raise ValueError("url must start with http:// or https://")
        if self.url and (self.args or self.env or self.cwd != "."):
            raise ValueError("args, env and cwd are for a command. A url takes headers")
        if self.command and (self.transport or self.headers or self.client_secret or self.oauth != OAuthClient()):
            raise ValueError("transport, headers and oauth are for a url. A command takes env")

    @property
    def variables(self) -> list[str]:
        texts = (self.command, *self.args, self.url, *self.env.values(), *self.headers.values(), self.client_secret)
        return [found[1] for text in texts for found in _VARIABLE.finditer(text)]


class McpServer(Record, kw_only=True, frozen=True):
    name: str
    transport: Transport
    command: str = ""  # stdio, with the next three
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""  # the others, with the next six
    auth_header: str | None = None
    auth_token: str = ""
    custom_headers: dict[str, str] = {}
    oauth: OAuthClient = OAuthClient()
    client_secret: str = ""
    oauth_state: dict[str, list[Any]] = {}  # tokens and logins under way, each with when it expires
    agent_ids: tuple[str, ...] = ()  # they get all its tools, also those that it offers later
    declared: bool = False  # it comes from the config, which also has its variables and headers
    trusted: bool = False  # an admin set it up, so it may be a command or a private address
    listed: bool = False  # its tools have been read at least once
    last_error: str | None = None  # of the latest try to read them
    needs_login: bool = False  # that try was refused for want of one

    @property
    def logged_in(self) -> bool:
        return any(name.startswith(OAUTH_TOKENS) for name in self.oauth_state)


def expand(text: str, variable: Callable[[str], str | None]) -> str:
    """Replaces `${NAME}`, `${NAME:-default}` and a leading `~/`. Raises Invalid if a variable is not set."""

    def value(match: re.Match[str]) -> str:
        found = variable(match[1])
        if found is None and match[2] is None:
            raise Invalid(f"The variable {match[1]} is not set.")
        return found or match[2] or ""

    return _VARIABLE.sub(value, os.path.expanduser(text) if text.startswith("~/") else text)


def fill(template: str, secrets: Mapping[str, str]) -> str:
    """Replaces `{{ NAME }}` and `{{ NAME | default }}`. With neither a secret nor a default, nothing is left."""
    return _PLACEHOLDER.sub(lambda match: secrets.get(match[1], (match[2] or "").strip()), template)


def headers_for(server: McpServer, secrets: Mapping[str, str]) -> dict[str, str]:
    headers = {name: fill(value, secrets).strip() for name, value in server.custom_headers.items()}
    if token := fill(server.auth_token, secrets).strip():
        name = server.auth_header or "Authorization"
        headers[name] = f"Bearer {token}" if name.lower() == "authorization" and " " not in token else token
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise Invalid(f"The header {name!r} has characters that HTTP doesn't allow in its name or value.")
    return headers
