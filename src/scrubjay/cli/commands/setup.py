"""Set up a provider, an assistant, a chat channel and a service."""

import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from scrubjay.cli.command import refuse_empty
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note
from scrubjay.gateway.platforms import PLATFORMS


def configure(parser: ArgumentParser) -> None:
    refuse_empty(parser)
    parser.set_defaults(run=setup)
    parser.epilog = "A flag answers its question. Keys and tokens are also taken from their usual variables."
    add = parser.add_argument
    add("-y", "--yes", action="store_true", help="ask nothing, as when stdin is not a terminal")
    add("--provider", metavar="NAME", help="such as openai, anthropic, ollama or local, or a new name with --base-url")
    add("--base-url", metavar="URL", help="the provider's address")
    add("--key-stdin", action="store_true", help="read the provider's key from stdin")
    add("-m", "--model", help="default: the provider's usual one")
    add("-a", "--agent", metavar="NAME", help="the assistant (default: the config's default agent, or jay)")
    add("--name", help="your name")
    add("--timezone", metavar="ZONE", help="such as Europe/Oslo (default: this computer's)")
    add("--channel", choices=[*PLATFORMS, "none"], help="its token is in TELEGRAM_BOT_TOKEN, and so on")
    add("--channel-url", metavar="URL", help="the Matrix homeserver, or another address for a platform's API")
    add("--owner", metavar="ID", help="your sender id in that channel, in place of pairing")
    add("--service", action=BooleanOptionalAction, help="whether to start the server at each login")


def setup(options: Namespace) -> None:
    from scrubjay.cli import local_server
    from scrubjay.cli.setup.questions import Questions
    from scrubjay.cli.setup.steps import run_setup

    interactive = sys.stdin.isatty() and not (options.yes or options.key_stdin)
    if (options.owner or options.channel_url) and not interactive and options.channel in (None, "none"):
        raise UsageError("--owner and --channel-url need --channel.")
    agent = run_setup(options, Questions(interactive))
    note(f"To talk to it: scrubjay --agent {agent}")
    if url := local_server.given_url(None):
        note(f"Unset SCRUBJAY_URL first: it sends commands to {url}, not to this computer's server.")


def set_up_if_first_start(chat: Namespace) -> None:
    """Before an interactive chat that names no target, with a server of its own that has no agent."""
    from pathlib import Path

    from scrubjay.cli import local_server
    from scrubjay.cli.terminal.state import State
    from scrubjay.domain.home import home_folder

    if local_server.given_url(chat.url) or chat.agent or chat.conversation or chat.model or chat.new_agent:
        return
    home = home_folder(os.environ)
    if State(home, None, Path.cwd()).read()[0] or local_server.connect(None).get("/v1/agents/count"):
        return
    from scrubjay.cli.setup.questions import Questions
    from scrubjay.cli.setup.steps import run_setup

    configure(parser := ArgumentParser())
    run_setup(parser.parse_args([]), Questions(interactive=True))
