"""Binds a function to an argument parser."""

import inspect
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial

CommandFunction = Callable[..., int | None]


def refuse_empty(parser: ArgumentParser) -> None:
    """An unset variable in a script must not select the default server, or every agent."""

    def filled(text: str) -> str:
        if not text:
            raise ArgumentTypeError("it is empty")
        return text

    parser.register("type", None, filled)


def command(parser: ArgumentParser, handler: CommandFunction) -> ArgumentParser:
    """Runs `handler` with the parsed arguments that its parameters name. It may return an exit status.

    A parameter named `client` adds `--url` and `--project`, and gets a connected `Client`. One named `server` is the
    same without `--project`. One named `as_json` adds `--json`. One named `options` gets all the arguments, and `argv`
    the words as they were typed. An argument may be empty only if it says `type=str`.
    """
    refuse_empty(parser)
    names = list(inspect.signature(handler).parameters)
    if connects := "client" in names or "server" in names:
        parser.add_argument("--url", help="the server (default: SCRUBJAY_URL, else your own)")
    if "client" in names:
        parser.add_argument("--project", help="default: that of your key")
    if "as_json" in names:
        parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    def run(arguments: Namespace) -> int | None:
        if connects:
            from scrubjay.cli.local_server import connect

            arguments.server = connect(arguments.url)
        if "client" in names:
            arguments.client = arguments.server.with_project(arguments.project)
        return handler(**{name: arguments if name == "options" else getattr(arguments, name) for name in names})

    parser.set_defaults(run=run)
    return parser


def group(parser: ArgumentParser) -> Callable[[str, CommandFunction], ArgumentParser]:
    """Returns a function that adds a subcommand. Its help is the first line of the handler's docstring."""
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, handler: CommandFunction) -> ArgumentParser:
        text = inspect.getdoc(handler) or ""
        return command(actions.add_parser(name, help=text.partition("\n")[0], description=text), handler)

    return add


def add_audience_options(parser: ArgumentParser) -> None:
    """Either one sets `audience`, in the form that the API takes."""
    add = partial(parser.add_mutually_exclusive_group().add_argument, dest="audience")
    add("--user", type=lambda id: f"user:{id}", metavar="ID", help="for this user, in place of the owner")
    add(
        "--group",
        type=lambda key: f"group:{key.removeprefix('group:')}",
        metavar="KEY",
        help="for this group chat, such as telegram:group:-100",
    )
