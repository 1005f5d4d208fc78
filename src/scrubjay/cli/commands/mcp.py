"""Add MCP servers and give their tools to agents, or serve an agent to MCP clients."""

import os
import sys
from argparse import ArgumentParser, Namespace
from functools import cache
from pathlib import Path

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import group
from scrubjay.cli.local_server import connect, given_url
from scrubjay.cli.mcp.options import add_server_arguments, ask_secret, config_from
from scrubjay.cli.mcp.servers import PATH, add_server, find_server, place, remove_server, report
from scrubjay.cli.output import note, print_list
from scrubjay.domain.client_errors import Unreachable
from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.domain.home import expanded, home_folder


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    adding, importing = add("add", add_one), add("import", import_file)
    add_server_arguments(adding)
    importing.add_argument("file", metavar="FILE", help="or - for stdin")
    importing.add_argument("names", nargs="*", metavar="NAME", help="only these servers")
    for action in (adding, importing):
        action.add_argument("--agent", action="append", help="who gets the tools (default: the chat's agent)")
    add("list", list_servers)
    for name, handler in (("remove", remove), ("login", login), ("logout", logout), ("refresh", refresh)):
        add(name, handler).add_argument("name", metavar="NAME")
    for action in (add("attach", attach), add("detach", detach)):
        action.add_argument("agent", metavar="AGENT")
        action.add_argument("name", metavar="NAME")
    serving = add("serve", serve)
    serving.add_argument("--agent", help="its name or id (default: the chat's agent)")
    serving.add_argument("--user", metavar="ID", help="for this user, in place of the owner")


def _agents(client: Client, url: str | None, named: list[str] | None) -> list[Json]:
    """Unless some are named: the one that the chat would open here, or else the only one."""
    if named:
        return [client.agent(each) for each in named]
    from scrubjay.cli.terminal.default_agent import declared_default
    from scrubjay.cli.terminal.state import State

    user, folder = State(home_folder(os.environ), client.url if given_url(url) else None, Path.cwd()).read()
    for agent_id in filter(None, (folder.get("agent"), user.get("agent"))):
        if agent := client.find(f"/v1/agents/{segment(agent_id)}"):
            return [agent]
    if not given_url(url) and (agent := declared_default(client)):
        return [agent]
    agents: list[Json] = client.get("/v1/agents/", limit=2)
    return agents if len(agents) == 1 else []


def add_one(client: Client, options: Namespace, argv: list[str]) -> None:
    """Add a server, by its URL or its command. Variables, headers and tokens are stored encrypted."""
    agents = _agents(client, options.url, options.agent)
    server = add_server(client, options.name, config_from(options, argv), agents)
    note(f"Added {options.name}.")
    if server["needs_login"] and sys.stdin.isatty():
        login(client, options.name)
    else:
        report(client, server, note)


def import_file(client: Client, url: str | None, file: str, names: list[str], agent: list[str] | None) -> int:
    """Add the servers of an `mcpServers` JSON file, as Claude, Cursor and VS Code save it. This starts its commands."""
    from scrubjay.cli.mcp.json_file import config_of, is_disabled, read_servers
    from scrubjay.cli.terminal.local.files import read_stdin, read_text

    text = read_stdin() if file == "-" else read_text(expanded(Path(file)))
    try:
        entries = read_servers(text)
        if missing := [name for name in names if name not in entries]:
            raise Invalid(f"It has no server named {missing[0]!r}, only: {', '.join(entries)}.")
    except Invalid as error:
        raise Invalid(f"{'The input' if file == '-' else file} can't be imported. {error}") from None

    @cache
    def variable(name: str) -> str | None:
        if name.startswith("input:") and sys.stdin.isatty():
            return ask_secret(name.removeprefix("input:"))
        return {"workspaceFolder": os.getcwd(), "userHome": str(Path.home())}.get(name, os.environ.get(name))

    agents, present, failed = _agents(client, url, agent), {each["server_name"] for each in client.get(PATH)}, False
    for name in names or entries:
        if name in present or (not names and is_disabled(entries[name])):
            note(f"Skipped {name}: " + ("a server has that name already." if name in present else "it is disabled."))
            continue
        try:
            report(client, add_server(client, name, config_of(entries[name], variable), agents), note)
        except Unreachable:
            raise
        except ScrubjayError as error:
            note(f"{name}: {error}")
            failed = True
    return int(failed)


def list_servers(client: Client, as_json: bool) -> None:
    """List the servers, without their secrets."""
    shown, tools = [], list(client.pages("/v1/tools/", tool_types="external_mcp"))
    for server in client.get(PATH):
        shown.append(
            {key: server[key] for key in ("id", "server_name", "mcp_server_type", "declared", "needs_login")}
            | {"place": place(server), "last_error": server["last_error"]}
            | {"tools": [tool["name"] for tool in tools if f"mcp:{server['server_name']}" in tool["tags"]]}
            | {"agents": [a["name"] for id in server["agent_ids"] if (a := client.find(f"/v1/agents/{id}"))]}
        )
    rows = [
        (s["server_name"], s["place"], len(s["tools"]), ", ".join(s["agents"]), s["last_error"] or "ok") for s in shown
    ]
    print_list(shown, as_json, ["name", "runs at", "tools", "agents", "state"], rows, "No MCP servers.")


def remove(client: Client, name: str) -> None:
    """Remove a server, with its tools and its login."""
    remove_server(client, find_server(client, name))
    note(f"Removed {name}.")


def login(client: Client, name: str) -> None:
    """Log in to a server with OAuth, in your browser."""
    from scrubjay.cli.mcp.login import log_in

    if (server := log_in(client, find_server(client, name), note))["last_error"]:
        raise Invalid(server["last_error"])
    report(client, server, note)


def logout(client: Client, name: str) -> None:
    """Delete a server's OAuth tokens, and have them revoked."""
    client.delete(f"{PATH}{find_server(client, name)['id']}/login")
    note(f"Logged out of {name}.")


def refresh(client: Client, name: str) -> None:
    """Read a server's tools again."""
    client.patch(f"{PATH}{find_server(client, name)['id']}/refresh")
    report(client, find_server(client, name), note)


def _set_attached(client: Client, agent: str, name: str, attached: bool) -> None:
    server, agent_id = find_server(client, name), client.agent(agent)["id"]
    others = [id for id in server["agent_ids"] if id != agent_id and client.find(f"/v1/agents/{id}")]
    report(client, client.patch(PATH + server["id"], {"agent_ids": [*others, agent_id] if attached else others}), note)


def attach(client: Client, agent: str, name: str) -> None:
    """Give an agent all of a server's tools, also those that it offers later."""
    _set_attached(client, agent, name, True)


def detach(client: Client, agent: str, name: str) -> None:
    """Take a server's tools from an agent."""
    _set_attached(client, agent, name, False)


def serve(client: Client, url: str | None, project: str | None, agent: str | None, user: str | None) -> None:
    """Serve an agent and its memory to an MCP client, on stdin and stdout."""
    import asyncio

    from scrubjay.cli.mcp.stdio import Relay

    if not (found := _agents(client, url, [agent] if agent else None)):
        raise Invalid("Name an agent with --agent. `scrubjay agents list` shows them, and `scrubjay setup` makes one.")
    query = {"agent": found[0]["id"]} | ({"user_id": user} if user else {})
    asyncio.run(Relay(lambda: connect(url).with_project(project), query).serve())
