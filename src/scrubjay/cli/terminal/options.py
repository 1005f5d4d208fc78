"""The options of the chat and of `-p`. `--help` imports this module, so it imports little."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from scrubjay.cli.errors import UsageError

MODES = ("default", "accept-edits", "plan", "read-only", "unrestricted")

_CONFLICTS = [("new_agent", "agent"), ("new_agent", "conversation"), ("new", "conversation"), ("resume", "prompt")]
_CONFLICTS += [("resume", other) for other in ("new", "new_agent", "conversation")]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a number of 1 or more")
    return int(text)


def configure(parser: ArgumentParser) -> None:
    add: Callable[..., Action] = parser.add_argument
    add("--url", help="the server (default: SCRUBJAY_URL, else your own)")
    add("-m", "--model", help="the model for this start, and for a new agent")
    add("--version", action="store_true", help="print the version")

    add = parser.add_argument_group("where to start (default: where this folder left off)").add_argument
    add("-a", "--agent", help="an agent's name or id")
    add("-C", "--conversation", metavar="ID", help="a conversation's id")
    add("--new-agent", action="store_true", help="make an agent")
    add("--new", action="store_true", help="start a new conversation")
    add("-r", "--resume", action="store_true", help="pick a conversation from a list")

    add = parser.add_argument_group("what the agent may do on this computer").add_argument
    add("--permission-mode", choices=MODES, metavar="MODE", help=", ".join(MODES))
    add("--allow", action="append", default=[], metavar="RULE", help="go ahead unasked, as in 'shell(git status*)'")
    add("--deny", action="append", default=[], metavar="RULE", help="refuse in every mode, as in 'read(.env)'")

    add = parser.add_argument_group("scripts").add_argument
    add("-p", "--prompt", nargs="?", const="-", metavar="TEXT", help="send TEXT, or stdin, and print the reply")
    add("--output-format", choices=("text", "json", "stream-json"), metavar="F", help="text, json or stream-json")
    add("--max-steps", type=positive, metavar="N", help="stop after N model calls (default: 200)")
    parser.add_argument("text", nargs="?", help=SUPPRESS)  # for `-p --agent A TEXT`


def check(options: Namespace) -> None:
    for pair in _CONFLICTS:
        if all(getattr(options, name) for name in pair):
            raise UsageError(" and ".join(f"--{name.replace('_', '-')}" for name in pair) + " exclude each other.")
    for name in ("prompt", "agent", "conversation", "model", "url"):
        if getattr(options, name) == "":  # an unset variable in a script must not select the default
            raise UsageError(f"--{name} is empty.")
    if options.text is not None and options.prompt != "-":
        raise UsageError(f"Unexpected {options.text!r}. Put a command first, and quotes around a prompt.")
    if options.prompt is None and (options.output_format or options.max_steps):
        raise UsageError("--output-format and --max-steps need -p.")
