"""Adds, finds and removes MCP servers through the API, which stores their secrets encrypted."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from scrubjay.cli.client import Client, Json
from scrubjay.domain.errors import Conflict, Invalid, NotFound

PATH = "/v1/mcp-servers/"


def find_server(client: Client, name: str) -> Json:
    for server in client.get(PATH):
        if name in (server["server_name"], server["id"]):
            return dict(server)
    raise NotFound(f"No MCP server is named {name!r}. See: scrubjay mcp list")


def _attempts(config: Json) -> list[Json]:
    """An address doesn't say which transport it speaks. A relative path means the user's folder, not the server's."""
    if "command" in config:
        relative = any(
            not os.path.isabs(word) and os.path.exists(word) for word in [config["command"], *config["args"]]
        )
        return [
            config | {"cwd": os.path.abspath(config.get("cwd") or ".")} if relative or config.get("cwd") else config
        ]
    kinds = ["sse", "streamable_http"] if "/sse" in config["server_url"] else ["streamable_http", "sse"]
    return [config] if config["mcp_server_type"] else [config | {"mcp_server_type": kind} for kind in kinds]


def add_server(client: Client, name: str, config: Json, agents: Sequence[Json]) -> Json:
    """A server that can't be reached is not kept."""
    errors = []
    for attempt in _attempts(config):
        body = {"server_name": name, "config": attempt, "agent_ids": [agent["id"] for agent in agents]}
        server: Json = client.with_timeout(None).post(PATH, body)
        if server["needs_login"] or not server["last_error"]:
            return server
        client.delete(PATH + server["id"])
        errors.append(server["last_error"])
        if "HTTP status" not in errors[-1]:
            break
    raise Invalid(f"{errors[0]} It was not added.")


def remove_server(client: Client, server: Json) -> None:
    if not server["declared"]:
        client.delete(PATH + server["id"])
        return
    from scrubjay.cli import local_server
    from scrubjay.cli.config_edits import change_config
    from scrubjay.domain.home import home_folder

    own = local_server.running(home_folder(os.environ))
    if not own or own.client().url != client.url:
        raise Conflict(f"{server['server_name']} is declared in that server's config. Remove it there.")
    change_config({("mcp", "servers", server["server_name"]): None})


def place(server: Json) -> str:
    """Only the program or host, as arguments and the rest of an address may hold keys."""
    return Path(server["command"]).name if "command" in server else urlsplit(server["server_url"]).hostname or ""


def report(client: Client, server: Json, tell: Callable[[str], None]) -> None:
    name = server["server_name"]
    if server["last_error"]:
        tell(server["last_error"])
        return
    count = len(client.get(f"{PATH}{server['id']}/tools"))
    agents = [agent["name"] for id in server["agent_ids"] if (agent := client.find(f"/v1/agents/{id}"))]
    use = f", for {', '.join(agents)}." if agents else f". To use them: scrubjay mcp attach AGENT {shlex.quote(name)}"
    tell(f"{name} has {count} {'tool' if count == 1 else 'tools'}{use}")
