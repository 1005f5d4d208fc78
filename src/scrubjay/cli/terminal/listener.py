"""The callbacks through which a turn reports its progress to the chat or to `-p`."""

from typing import NamedTuple

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.messages import ToolCall


class PermissionRequest(NamedTuple):
    call: ToolCall
    diff: str
    about: str  # what "always" would cover: this command, path or tool


class PermissionAnswer(NamedTuple):
    allowed: bool
    always: bool = False
    reason: str = ""


class Listener:
    can_ask = False
    wants_tokens = False

    def event(self, message: Json) -> None:
        """Each message or delta, as the server sent it."""

    def tool_call(self, call: ToolCall) -> None:
        """A tool call is being written or is running."""

    def output(self, text: str) -> None:
        """The end of what the running command has printed so far."""

    def result(self, call: ToolCall, ok: bool, text: str, diff: str = "") -> None:
        """A tool call has ended."""

    def refused(self, call: ToolCall, reason: str) -> None:
        self.result(call, False, reason)

    def notice(self, text: str) -> None:
        """A status line, as when the connection is lost or another turn is running."""

    def ask(self, question: PermissionRequest) -> PermissionAnswer | None:
        """Called only if `can_ask`. None cancels the turn."""
        return None


class SubtaskListener(Listener):
    """Passes on a sub-task's tool calls and questions. Its words are only for the agent that started it."""

    def __init__(self, outer: Listener) -> None:
        self._outer, self.can_ask = outer, outer.can_ask

    def tool_call(self, call: ToolCall) -> None:
        self._outer.tool_call(call)

    def output(self, text: str) -> None:
        self._outer.output(text)

    def result(self, call: ToolCall, ok: bool, text: str, diff: str = "") -> None:
        self._outer.result(call, ok, text, diff)

    def refused(self, call: ToolCall, reason: str) -> None:
        self._outer.refused(call, reason)

    def notice(self, text: str) -> None:
        self._outer.notice(text)

    def ask(self, question: PermissionRequest) -> PermissionAnswer | None:
        return self._outer.ask(question)
