"""The chat's `/mcp`."""

import shlex
import sys
from argparse import ArgumentParser
from typing import NoReturn

from scrubjay.cli.errors import UsageError
from scrubjay.cli.mcp.options import add_server_arguments, config_from
from scrubjay.cli.mcp.servers import PATH, add_server, find_server, remove_server, report
from scrubjay.cli.output import say
from scrubjay.cli.terminal.chat.chat import Chat
from scrubjay.cli.terminal.chat.render import plain
from scrubjay.cli.terminal.chat.reports import grid
from scrubjay.domain.client_errors import ApiError

_USAGE = "Use /mcp, /mcp add NAME URL, /mcp add NAME [--env VARIABLE] -- COMMAND, /mcp login NAME or /mcp remove NAME."


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(_USAGE)  # the message may quote a secret


def _list(chat: Chat) -> None:
    client = chat.session.client
    attached = {tool["id"] for tool in client.pages(f"/v1/agents/{chat.session.speaker['id']}/tools")}
    rows: list[tuple[str, ...]] = []
    for server in client.get(PATH):
        try:
            tools = client.get(f"{PATH}{server['id']}/tools")
            names = ", ".join(f"{tool['name']}{' (attached)' * (tool['id'] in attached)}" for tool in tools)
        except ApiError as error:
            names = str(error)
        rows.append((server["server_name"], server["mcp_server_type"], names or "no tools"))
    chat.screen.show(grid(rows) if rows else plain("No MCP servers. Add one with /mcp add.", "dim"))


def mcp(chat: Chat, argument: str) -> None:
    """List the MCP servers, or add, login or remove one"""
    client = chat.session.client
    try:
        action, *words = shlex.split(argument) or ["list"]
    except ValueError:
        raise UsageError("A quote is not closed.") from None
    if action == "list":
        return _list(chat)
    if action == "remove" and len(words) == 1:
        remove_server(client, find_server(client, words[0]))
        return chat.screen.notice(f"Removed {words[0]}.")
    if action == "add":
        add_server_arguments(parser := _Parser(add_help=False))
        options = parser.parse_args(words)
        server = add_server(client, options.name, config_from(options, words), [chat.session.speaker])
    elif action == "login" and len(words) == 1:
        server = find_server(client, words[0])
    else:
        raise UsageError(_USAGE)
    if action == "login" or (server["needs_login"] and sys.stdin.isatty()):
        from scrubjay.cli.mcp.login import log_in

        server = log_in(client, server, say, may_paste=sys.stdin.isatty())  # `say` leaves the address in one piece
    return report(client, server, chat.screen.notice)
