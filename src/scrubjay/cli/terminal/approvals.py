"""Answers the calls that a run pauses for: runs the local ones, and approves or denies the server's."""

import threading
from pathlib import Path

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.listener import Listener, PermissionRequest
from scrubjay.cli.terminal.local.permissions import READ_TOOLS
from scrubjay.cli.terminal.local.tools import LOCAL_TOOLS, LocalTools, PreparedCall, check_arguments
from scrubjay.cli.terminal.messages import ToolCall
from scrubjay.cli.terminal.session import Session
from scrubjay.domain.errors import Invalid

_CANCELLED = "The user cancelled the turn."


def denial(call: ToolCall, reason: str) -> Json:
    return {"type": "approval", "tool_call_id": call.id, "approve": False, "reason": reason}


class _Refused(Exception):
    pass


class Approver:
    def __init__(self, session: Session, listener: Listener, cancelled: threading.Event, tools: LocalTools) -> None:
        self._session, self._listener, self._cancelled = session, listener, cancelled
        self.tools = tools

    def answer_all(self, calls: list[ToolCall], resumed: bool) -> list[Json]:
        answers = [self._answer(call, resumed) for call in calls]
        self.tools.seen.delivered()
        return answers

    def _answer(self, call: ToolCall, resumed: bool) -> Json:
        """`resumed` marks a call from an earlier start. It may have run already, so it isn't repeated unasked."""
        try:
            if self._cancelled.is_set():
                raise _Refused(_CANCELLED)
            if call.name in LOCAL_TOOLS and not self._session.small_model:
                return self._run(call, resumed)
            if self._must_ask(call, "", resumed):
                self._ask(call, "", "")
            return {"type": "approval", "tool_call_id": call.id, "approve": True}
        except _Refused as refusal:
            self._listener.refused(call, str(refusal))
            return denial(call, str(refusal))

    def _run(self, call: ToolCall, resumed: bool) -> Json:
        try:
            arguments = check_arguments(call.name, call.arguments())
            subject = self.tools.subject(call.name, arguments)
            asking = self._must_ask(call, subject, resumed)
            plan = self._plan(call, arguments, subject, asking)
            if asking:
                self._ask(call, subject, plan.diff)
            self._listener.tool_call(call)
            if plan.blind and not asking:
                raise Invalid(
                    "Nothing was written: the file exists, and you have not read all of it since it last changed. "
                    "Read it first, or use edit."
                )
            ok, text, diff = True, plan.run(), "" if asking else plan.diff
        except (Invalid, OSError, RuntimeError) as error:  # RuntimeError: a loop of links
            ok, text, diff = False, str(error), ""
        self._listener.result(call, ok, text, diff)
        return {"type": "tool", "tool_call_id": call.id, "status": "success" if ok else "error", "tool_return": text}

    def _plan(self, call: ToolCall, arguments: Json, subject: Path | str, asking: bool) -> PreparedCall:
        try:
            return self.tools.plan(call.name, arguments)
        except (Invalid, OSError):
            # The error reveals something of the file's content, so it needs the same permission as a read.
            if asking and self._session.permissions.decide("read", subject) != "allow":
                self._ask(call, subject, "")
            raise

    def _must_ask(self, call: ToolCall, subject: Path | str, resumed: bool) -> bool:
        verdict = self._session.permissions.decide(call.name.lower(), subject)
        if verdict == "deny" and self._session.permissions.mode == "plan":
            raise _Refused("Plan mode allows only reading, with simple commands such as git log, ls and grep.")
        if verdict == "deny":
            raise _Refused("The user's permission settings forbid this.")
        asking = verdict == "ask" or (resumed and call.name not in READ_TOOLS)
        if asking and not self._listener.can_ask:
            raise _Refused("This needs the user's permission, and nobody is there to ask.")
        return asking

    def _ask(self, call: ToolCall, subject: Path | str, diff: str) -> None:
        about = "path" if isinstance(subject, Path) else "command" if subject else "tool"
        answer = self._listener.ask(PermissionRequest(call, diff, about))
        if answer is None:
            self._cancelled.set()
            raise _Refused(_CANCELLED)
        if not answer.allowed:
            raise _Refused(f"The user said no: {answer.reason}" if answer.reason else "The user said no.")
        if answer.always:
            self._session.allow_always(self._session.permissions.suggest(call.name, subject))
