"""The arguments of `mcp add`, and the server that they describe."""

import os
import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from scrubjay.cli.client import Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.secret_input import prompt_secret


def add_server_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME")
    add("target", nargs="+", type=str, metavar="URL | -- COMMAND")
    add("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help="with no value: yours, or else asked")
    add("-H", "--header", action="append", default=[], metavar="NAME[: VALUE]", help="with no value: asked")
    add("--token", action="store_true", help="ask for a bearer token")
    add("--transport", choices=("http", "sse"), help="default: whichever answers")
    add("--client-id", help="of an OAuth client that you registered yourself")
    add("--client-secret", action="store_true", help="ask for its secret")
    add("--redirect-uri", help="that it is registered with")
    add("--scope", action="append", default=[], help="to ask for, in place of those that the server names")
    add("--client-credentials", action="store_true", help="let the client act for itself, with no login")


def ask_secret(label: str) -> str:
    """Unseen at a terminal, and otherwise a line of stdin."""
    value = prompt_secret(label) if sys.stdin.isatty() else sys.stdin.readline()
    if not value.strip():
        raise UsageError(f"{label} is empty. Type it when asked, or give it on stdin.")
    return value.strip()


def _pair(given: str, option: str, separators: str) -> tuple[str, str | None]:
    if not (found := re.fullmatch(rf"([\w.-]{{1,100}})\s*(?:[{separators}](.*))?", given, re.DOTALL)):
        raise UsageError(f"{option} takes NAME{separators[0]}VALUE, or only a name.")
    return found[1], found[2]


def config_from(options: Namespace, argv: Sequence[str]) -> Json:
    """A command is taken from `argv`, because argparse would drop a `--` of its own."""
    words = list(argv[argv.index("--") + 1 :] if "--" in argv else options.target)
    oauth = {"client_id": options.client_id, "redirect_uri": options.redirect_uri, "scopes": options.scope}
    if "--" in argv and options.target[:1] != words[:1]:
        raise UsageError("Give a URL or a command, not both.")
    if "--" in argv:
        for_urls = (options.header, options.token, options.transport, options.client_secret, options.client_credentials)
        if any((*for_urls, *oauth.values())):
            raise UsageError("A command takes only --env. The other options are for a URL.")
        if len(words) == 1 and not os.path.exists(words[0]) and not re.search("[\"']", words[0]):
            words = shlex.split(words[0]) or words
        pairs = [_pair(each, "--env", "=") for each in options.env]
        env = {name: os.environ.get(name) or ask_secret(name) if value is None else value for name, value in pairs}
        return {"command": words[0], "args": words[1:], "env": env}
    if len(words) > 1 or not words[0].strip().lower().startswith(("http://", "https://")):
        raise UsageError("Give a URL that starts with http:// or https://, or put -- before a command.")
    if options.env:
        raise UsageError("--env is for a command. A URL takes --header or --token.")
    pairs = [_pair(each, "--header", ":=") for each in options.header]
    return {
        "server_url": words[0].strip(),
        "mcp_server_type": {"http": "streamable_http", "sse": "sse"}.get(options.transport),
        "custom_headers": {name: ask_secret(name) if value is None else value.strip() for name, value in pairs},
        "auth_token": ask_secret("The token") if options.token else None,
        "client_secret": ask_secret("The client's secret") if options.client_secret else None,
        "oauth": oauth | ({"grant": "client_credentials"} if options.client_credentials else {}),
    }
