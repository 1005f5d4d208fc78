"""The chat's commands for work in the folder. The first line of each docstring is its help."""

import math
import threading
import time
from pathlib import Path

from rich.console import Group

from scrubjay.cli.client import Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time
from scrubjay.cli.terminal.chat import calls, render
from scrubjay.cli.terminal.chat.chat import Chat
from scrubjay.cli.terminal.chat.reports import grid
from scrubjay.cli.terminal.local import files, folder
from scrubjay.cli.terminal.messages import CALL_TYPES, OpenCalls, text_of, typed_text
from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Invalid
from scrubjay.domain.home import expanded

_SHOWN_LINES = 200
_NO_EDITS = "The agent has no edits here to take back. What its commands change is not recorded."
_INIT = (
    "Look through this folder, then write AGENTS.md for a programmer who is new to it: what it is, the commands to "
    "build and test it, its layout and its conventions. Keep it under 40 lines, and write only what you checked. "
    "If AGENTS.md or CLAUDE.md exists, improve that file instead."
)


def run_command(chat: Chat, line: str) -> None:
    """The user's own `!command`. The agent gets its output with the next message."""
    from scrubjay.cli.terminal.local import shell

    if not line:
        raise UsageError("Give a command after the !, as in !git status")
    session, screen, stop = chat.session, chat.screen, threading.Event()
    with screen.working(stop.set, activity=line):
        try:
            ok, text = True, shell.run(line, session.folder, math.inf, session.max_output, stop.is_set, screen.output)
        except Invalid as failure:
            ok, text = False, str(failure)
    screen.show(render.ending(text, _SHOWN_LINES), "└ ", "green" if ok else "red")
    chat.held.append(folder.attached(f"<command_run_by_user>\n$ {line}\n{text}\n</command_run_by_user>"))


def _name(chat: Chat, path: Path) -> str:
    root = chat.session.permissions.folder
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def diff(chat: Chat, _: str) -> None:
    """Show the last turn's file edits"""
    edits = chat.session.tool_state.edits.latest()
    for edit in edits:
        changes = files.unified_diff(decode(edit.before or b"", edit.path), decode(edit.after, edit.path))
        heading = render.plain(_name(chat, edit.path) + (" (new)" if edit.before is None else ""), "bold")
        chat.screen.show(Group(heading, render.diff(changes)))
    if not edits:
        chat.screen.notice(_NO_EDITS)


def undo(chat: Chat, how: str) -> None:
    """Take back the last turn's file edits"""
    if how not in ("", "skip"):
        raise UsageError("Use /undo, or /undo skip to keep the last turn's edits and reach the turn before.")
    log = chat.session.tool_state.edits
    if how:
        chat.screen.notice("Those edits stay. /undo now reaches the turn before." if log.drop_latest() else _NO_EDITS)
        return
    restored, kept = (", ".join(_name(chat, path) for path in paths) for paths in log.undo())
    if restored:
        with chat.session.state.change() as (_, saved):
            saved["undone"] = ", ".join(filter(None, [saved.get("undone"), restored]))
        chat.screen.notice(f"Took back the edits to {restored}.")
    if kept:
        chat.screen.notice(f"Changed since the edit, so left alone: {kept}. See /diff, or move on with /undo skip.")
    if not (restored or kept):
        chat.screen.notice(_NO_EDITS)


def plan(chat: Chat, task: str) -> None:
    """Have the agent read and plan, and change nothing until you approve"""
    chat.session.permissions.mode = "plan"
    if task:
        chat.send(task)
    else:
        chat.screen.notice("The mode is plan. Say what to plan.")


def init(chat: Chat, wishes: str) -> None:
    """Have the agent write this folder's AGENTS.md"""
    if chat.session.small_model or not chat.session.permissions.offers("write"):
        raise UsageError("The agent can't write files with this model or in this mode. See /model and /mode.")
    chat.send(f"/init {wishes}".strip(), folder.attached(_INIT))


def jobs(chat: Chat, action: str) -> None:
    """List the background commands (/jobs stop N ends one)"""
    tool_state = chat.session.tool_state
    match action.split():
        case ["stop", number] if number.isdecimal():
            tool_state.job(int(number)).stop()
        case [_, *_]:
            raise UsageError("Use /jobs, or /jobs stop N.")
    rows = [(str(number), job.status, job.command.line) for number, job in enumerate(tool_state.jobs, 1)]
    chat.screen.show(grid(rows) if rows else render.plain("No command has run in the background.", "dim"))


def export(chat: Chat, name: str) -> None:
    """Save this conversation as Markdown (/export NAME.af: the whole agent)"""
    session = chat.session
    path = session.folder / expanded(name.strip("\"'") or time.strftime("conversation-%Y-%m-%d-%H%M%S.md"))
    if path.exists():
        raise UsageError(f"{path} exists. Give another name: /export FILE")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.")
    if path.suffix == ".af":
        data = session.client.with_timeout(None).raw("GET", f"/v1/agents/{session.agent_id}/export", None, "")
    else:
        data = _transcript(session.agent["name"], session.whole_history()).encode(errors="replace")
    files.write_atomically(path, data, mode=0o600)
    chat.screen.notice(f"Saved {_name(chat, path)}.")


def _transcript(agent: str, history: list[Json]) -> str:
    parts, open_calls = [f"# A conversation with {agent}"], OpenCalls()
    for message in history:
        kind, when = message["message_type"], local_time(message.get("date"))
        if kind == "user_message":
            parts.append(f"## You, {when}\n\n{typed_text(message['content']) or text_of(message['content'])}")
        elif kind == "assistant_message":
            parts.append(f"## {message.get('name') or agent}, {when}\n\n{text_of(message['content'])}")
        elif kind in CALL_TYPES:
            open_calls.add(message)
        elif kind == "tool_return_message":
            for call, _, text in open_calls.close(message):
                lines = f"{call.name} {calls.subject(call)}\n{text}".split("\n")
                parts.append("\n".join(f"    {line}" for line in lines))
    return "\n\n".join(parts) + "\n"
