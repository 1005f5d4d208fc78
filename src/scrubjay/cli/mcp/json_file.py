"""Reads the JSON in which other programs, such as Claude, Cursor and VS Code, keep their MCP servers."""

import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from scrubjay.domain.errors import Invalid
from scrubjay.domain.mcp import expand
from scrubjay.domain.records import Json

_SECTIONS = ("mcpServers", "servers", "context_servers", "mcp")
_ALIASES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "environment": "env",
    "transport": "type",
    "transportType": "type",
}
_TRANSPORTS = {"sse": "sse", "http": "streamable_http", "streamablehttp": "streamable_http"}
# Leaving these out would change what the server may do.
_REFUSED = {
    "envFile": "Put its variables in env",
    "headersHelper": "Put its headers in headers",
    **dict.fromkeys(("includeTools", "excludeTools", "disabledTools"), "Remove it, and use the agent's tools.deny"),
}

Scalar = str | int | float | bool


class _OAuth(msgspec.Struct, rename="camel"):
    client_id: str | None = None
    client_secret: str | None = None
    callback_port: int | None = None
    redirect_uri: str | None = None
    scopes: list[str] | str = []


class _Entry(msgspec.Struct):
    type: str = ""
    command: str | list[str] = ""
    args: list[Scalar] | str = []
    env: dict[str, Scalar | None] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, Scalar | None] = {}
    oauth: _OAuth | bool = False


def _parse(text: str) -> Any:
    """Editors allow comments and trailing commas, and a piece from a README may lack its outer braces."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)  # json5 would take minutes over a large file
    import json5

    text = re.sub(r"(?m)^\s*?```.*$", "", text)
    try:
        return json5.loads(f"{{{text}\n}}" if text.lstrip().startswith('"') else text)
    except (ValueError, RecursionError) as error:
        line = re.search(r":(\d+) ", str(error))  # the rest quotes the text, which may be a secret
        hint = " It has curly quotes." if re.search("[“”]", text) else ""
        raise Invalid("It is not valid JSON" + (f", at line {line[1]}." if line else ".") + hint) from None


def _is_server(value: Any) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(value, dict) and any(isinstance(value.get(key), str | list) for key in keys)


def _servers_in(data: Any) -> Json:
    if not isinstance(data, dict):
        return {}
    if any(map(_is_server, data.values())):
        return data
    found: Json = {}
    for section in _SECTIONS:
        found |= _servers_in(data.get(section))
    projects = data.get("projects")  # where Claude Code keeps each folder's own
    return found | _servers_in(projects.get(os.getcwd()) if isinstance(projects, dict) else None)


def read_servers(text: str) -> Json:
    """Each server's entry, by its name."""
    if not (servers := _servers_in(_parse(text))):
        raise Invalid('It has no servers. They look like {"mcpServers": {"NAME": {"command": ...}}}.')
    return servers


def is_disabled(entry: Any) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") in (True, "true") or entry.get("enabled") is False)


def _words(given: str) -> list[str]:
    try:
        return shlex.split(given)
    except ValueError:
        raise Invalid("Its command has a quote that is not closed.") from None


def config_of(raw: Any, variable: Callable[[str], str | None]) -> Json:
    """The API's `config` for one entry. `variable` gives the value of a `${NAME}`."""
    if not _is_server(raw):
        raise Invalid("It has neither a command nor a url.")
    for key, advice in _REFUSED.items():
        if raw.get(key):
            raise Invalid(f"{key} is not supported. {advice}.")
    try:
        entry = msgspec.convert({_ALIASES.get(k, k): v for k, v in raw.items() if v is not None}, _Entry, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{error}.") from None

    def text(value: Scalar) -> str:
        return expand(value, variable) if isinstance(value, str) else json.dumps(value)

    if entry.command:
        command = entry.command
        if isinstance(command, str):  # some write the whole line here
            command = [command.strip()] if os.path.exists(text(command.strip())) else _words(command)
        words = [*map(text, [*command, *(_words(entry.args) if isinstance(entry.args, str) else entry.args)])]
        if [word.lower() for word in words[:2]] in (["cmd", "/c"], ["cmd.exe", "/c"]):  # how Windows starts npx
            del words[:2]
        env = {name: text(value) for name, value in entry.env.items() if value is not None}
        return {"command": "".join(words[:1]), "args": words[1:], "env": env, "cwd": text(entry.cwd) or None}
    config: Json = {"server_url": text(entry.url).strip()}
    config["custom_headers"] = {name: text(value) for name, value in entry.headers.items() if value is not None}
    config["mcp_server_type"] = _TRANSPORTS.get(re.sub("[-_]", "", entry.type.lower()))
    if isinstance(oauth := entry.oauth, _OAuth):
        redirect_uri = oauth.redirect_uri or (
            oauth.callback_port and f"http://localhost:{oauth.callback_port}/callback"
        )
        scopes = oauth.scopes.split() if isinstance(oauth.scopes, str) else oauth.scopes
        client_id, config["client_secret"] = (each and text(each) for each in (oauth.client_id, oauth.client_secret))
        config["oauth"] = {"client_id": client_id, "redirect_uri": redirect_uri or None, "scopes": scopes}
    return config
