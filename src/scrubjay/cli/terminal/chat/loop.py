"""Reads the user's lines and acts on them, until the user leaves."""

import re
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from scrubjay.cli.errors import UsageError
from scrubjay.cli.terminal.chat import slash, work
from scrubjay.cli.terminal.chat.chat import Chat
from scrubjay.cli.terminal.chat.choosers import InteractiveChooser
from scrubjay.cli.terminal.chat.keys import keep_typeahead
from scrubjay.cli.terminal.chat.prompt import Prompt
from scrubjay.cli.terminal.chat.screen import Screen
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.cli.terminal.local.files import stdin_lines
from scrubjay.cli.terminal.startup import NoChooser, open_session
from scrubjay.domain.errors import ScrubjayError

_COMMAND = re.compile(r"/([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)  # so /etc/hosts is not one


def run(options: Namespace) -> int:
    """Without a terminal, each line of stdin is a message, and what would ask is denied."""
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    if options.resume and not interactive:
        raise UsageError("--resume needs a terminal. Name the conversation with --conversation.")
    for name in ("SIGHUP", "SIGTERM"):  # unwinding ends a command that is running, and restores the terminal
        if number := getattr(signal, name, None):
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    with keep_typeahead() if interactive else nullcontext():
        return _chat(options, interactive)


def _chat(options: Namespace, interactive: bool) -> int:
    session = open_session(options, InteractiveChooser() if interactive else NoChooser())
    chat = Chat(session, Screen(interactive))
    prompt = Prompt(session, slash.summaries(session), chat.status, chat.screen.reminder) if interactive else None
    lines = iter(prompt.read, None) if prompt else stdin_lines()
    ok = _attempt(chat, lambda: fetch_model(session.client, session.model))
    ok &= _attempt(chat, lambda: slash.run(chat, "resume", "") if options.resume else chat.open())
    with suppress(EOFError):
        for typed in lines:
            if line := typed.lstrip("\ufeff").strip():
                chat.screen.user(line)
                ok &= _attempt(chat, partial(_act, chat, line))
    return 0 if interactive or (ok and not chat.failed) else 1


def _act(chat: Chat, line: str) -> None:
    if line.startswith("!") and not line.startswith("!["):  # which begins a Markdown image
        work.run_command(chat, line[1:].strip())
        return
    command = _COMMAND.fullmatch(line)
    if not command or command[1].lower() not in slash.OFFLINE:
        chat.session.reconnect(start=True)
    if command:
        slash.run(chat, command[1], command[2] or "")
    else:
        chat.send(line)


def _attempt(chat: Chat, action: Callable[[], None]) -> bool:
    """No failure ends the chat."""
    try:
        action()
    except BrokenPipeError:
        raise
    except (ScrubjayError, OSError) as error:
        chat.screen.error(str(error))
        return False
    except KeyboardInterrupt:
        if not chat.screen.can_ask:
            raise
        chat.screen.notice("Cancelled.")
    return True
