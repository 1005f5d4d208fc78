"""Bring in an agent file, a whole Letta server, or a ChatGPT or Claude export."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from scrubjay.cli.client import Client, Json
from scrubjay.cli.command import refuse_empty
from scrubjay.cli.errors import UsageError
from scrubjay.cli.importing import files, server
from scrubjay.cli.local_server import connect
from scrubjay.domain.errors import Invalid
from scrubjay.domain.home import expanded
from scrubjay.transfer.input_files import read_chat_export

_FOR_AGENT_FILES = ("name", "secret", "overwrite_tools", "no_messages", "trust")


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old.strip() or not new.strip():
        raise ArgumentTypeError("write it as OLD=NEW")
    return old.strip(), new.strip()


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(run=run)
    refuse_empty(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file", nargs="?", type=expanded, metavar="FILE", help="an .af file, or a .zip or conversations.json"
    )
    source.add_argument(
        "--from", dest="source", metavar="URL", help=f"a Letta server, whose password is in {server.KEY_VARIABLE}"
    )
    add = parser.add_argument
    add("--agent", action="append", default=[], help="with --from: copy only these; for chats: who gets them")
    add("--user", metavar="ID", help="for chats: the user whose they are (default: the owner)")
    add("--dry-run", action="store_true", help="read and check everything, and store nothing")
    add("--model", metavar="HANDLE", help="use this model for every agent")
    add("--embedding", metavar="HANDLE", help="use this embedding model throughout")
    add("--map-model", action="append", type=_pair, default=[], metavar="OLD=NEW", help="replace one model's handle")
    add("--name", help="the name of an agent file's agent")
    add("--secret", action="append", default=[], metavar="NAME", help="fill a file's secret from this variable")
    add("--overwrite-tools", action="store_true", help="replace tools of the same name, for every agent")
    add("--keep-tools", dest="overwrite_tools", action="store_false", help="don't replace them (the default)")
    add("--no-messages", action="store_true", help="leave out a file's messages")
    add("--trust", action="store_true", help="let a file bring commands, hooks, paths and addresses of its own")
    add("--json", dest="as_json", action="store_true", help="print JSON")
    add("--url", help="the server (default: SCRUBJAY_URL, else this computer's)")


def _refuse(arguments: Namespace, names: tuple[str, ...], source: str) -> None:
    for name in names:
        if getattr(arguments, name):
            raise UsageError(f"--{name.replace('_', '-')} doesn't apply to {source}.")


def _secrets(names: list[str]) -> dict[str, str]:
    for name in names:
        if name not in os.environ:
            raise UsageError(
                f"--secret takes the name of an environment variable, and {name.partition('=')[0]} is not set."
            )
    return {name: os.environ[name] for name in names}


def run(arguments: Namespace) -> int:
    options: Json = {"model": arguments.model, "embedding": arguments.embedding, "dry_run": arguments.dry_run}
    options["model_map"] = dict(arguments.map_model)
    if arguments.source is not None:
        _refuse(arguments, (*_FOR_AGENT_FILES, "user"), "--from")
        source = Client(arguments.source, os.environ.get(server.KEY_VARIABLE), timeout=600)
        target = connect(arguments.url).with_timeout(None)
        return server.copy_server(source, target, arguments.agent, options, arguments.as_json)
    if (chats := read_chat_export(arguments.file)) is not None:
        _refuse(arguments, (*_FOR_AGENT_FILES, "model", "embedding", "map_model"), "a ChatGPT or Claude export")
        if len(arguments.agent) > 1:
            raise UsageError("Give one --agent, whose history these conversations join.")
        client, agent = connect(arguments.url).with_timeout(None), next(iter(arguments.agent), None)
        files.import_chats(client, chats, agent, arguments.user, arguments.dry_run, arguments.as_json)
        return 0
    if arguments.agent:
        raise Invalid(
            f"--agent is for a ChatGPT or Claude export, and {arguments.file} is neither a zip nor a JSON list."
        )
    _refuse(arguments, ("user",), "an agent file")
    options |= {
        "name": arguments.name,
        "trust": arguments.trust,
        "secrets": _secrets(arguments.secret),
        "override_existing_tools": arguments.overwrite_tools,
        "strip_messages": arguments.no_messages,
    }
    files.import_agent_file(connect(arguments.url).with_timeout(None), arguments.file, options, arguments.as_json)
    return 0
