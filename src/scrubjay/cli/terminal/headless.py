"""`scrubjay -p`: one turn, for scripts."""

import signal
import sys
import time
from argparse import Namespace
from contextlib import suppress

from scrubjay.cli.client import Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_json, say
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.cli.terminal.listener import Listener
from scrubjay.cli.terminal.local import files, folder
from scrubjay.cli.terminal.messages import ToolCall
from scrubjay.cli.terminal.session import Session
from scrubjay.cli.terminal.startup import NoChooser, open_session
from scrubjay.cli.terminal.turn import Turn, total_cost
from scrubjay.domain.errors import ScrubjayError

_MAX_STEPS = 200  # nobody is watching, so an agent that repeats a denied call must stop somewhere


class _Reporter(Listener):
    def __init__(self, streaming: bool) -> None:
        self._streaming = streaming
        self.denials: list[Json] = []

    def emit(self, line: Json) -> None:
        if self._streaming:
            print_json(line, indent=None)

    def event(self, message: Json) -> None:
        self.emit({**message, "type": "message"})

    def refused(self, call: ToolCall, reason: str) -> None:
        denial = {"tool": call.name, "tool_call_id": call.id, "arguments": call.json, "reason": reason}
        self.denials.append(denial)
        self.emit({"type": "denial", **denial})
        note(f"Denied {call.name} {call.json[:200]}. {reason} See --allow and --permission-mode.")

    def notice(self, text: str) -> None:
        note(text)


def run(options: Namespace) -> int:
    started = time.monotonic()
    given = options.prompt if options.prompt != "-" else options.text
    text = given or ("" if sys.stdin.isatty() else files.read_stdin())
    if not text.strip():
        raise UsageError("The prompt is empty. Give it after -p, or on stdin.")
    session = open_session(options, NoChooser())
    # Piped text may be anyone's, so a path in it attaches nothing.
    content = folder.with_mentions(text, session.folder) if given else text
    fetch_model(session.client, session.model)
    reporter = _Reporter(options.output_format == "stream-json")
    ids = {"agent_id": session.agent_id, "conversation_id": session.conversation_id}
    reporter.emit({"type": "system", "subtype": "init", **ids, "model": session.model, "cwd": str(session.folder)})
    turn = Turn(session, reporter, options.max_steps or _MAX_STEPS)
    interrupted = _run_turn(session, turn, text, content)
    if options.output_format == "text":
        if turn.reply:
            say(turn.reply)
    else:
        print_json(_result(turn, reporter, started) | ids, indent=None)
    if turn.failure:
        note(f"scrubjay: {turn.failure}")
    return 130 if interrupted else 1 if turn.failure else 0


def _run_turn(session: Session, turn: Turn, text: str, content: str | list[Json]) -> bool:
    """True if a signal ended the turn."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        session.ensure_title(text)
        turn.send(content)
    except ScrubjayError as error:
        turn.error = str(error)
    except (KeyboardInterrupt, BrokenPipeError) as stop:
        with suppress(ScrubjayError):
            turn.abandon()
        if isinstance(stop, BrokenPipeError):
            raise
        return True
    return False


def _result(turn: Turn, reporter: _Reporter, started: float) -> Json:
    return {
        "type": "result",
        "subtype": "error" if turn.failure else "success",
        "is_error": turn.failure is not None,
        "result": turn.reply,
        "files": turn.files,
        "error": turn.failure,
        "stop_reason": turn.stop_reason or "error",
        "num_turns": turn.usage["step_count"],
        "duration_ms": round((time.monotonic() - started) * 1000),
        "usage": {**turn.usage, "cost_usd": total_cost(turn.costs)},
        "permission_denials": reporter.denials,
    }
