"""An MCP server as it is stored."""

import re
from collections.abc import Mapping
from typing import Literal

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Record

Transport = Literal["stdio", "sse", "streamable_http"]

_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *(?:\|([^{}]*))?\}\}")


class McpServer(Record, kw_only=True, frozen=True):
    name: str
    transport: Transport
    command: str = ""  # stdio, with the next two
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""  # the others, with the next three
    auth_header: str | None = None
    auth_token: str = ""
    custom_headers: dict[str, str] = {}
    trusted: bool = False  # an admin set it up, so it may be a command or a private address
    listed: bool = False  # its tools have been read at least once
    last_error: str | None = None  # of the latest try to read them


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
