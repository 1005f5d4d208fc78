"""What a turn reports as it goes. The chat and `-p` each take what they need."""

from typing import NamedTuple

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.messages import Call


class Question(NamedTuple):
    call: Call
    diff: str
    about: str  # what "always" would cover: this command, path or tool


class Answer(NamedTuple):
    allowed: bool
    always: bool = False
    reason: str = ""


class Listener:
    can_ask = False
    wants_tokens = False

    def event(self, message: Json) -> None:
        """Each message or piece of one, as the server sent it."""

    def calling(self, call: Call) -> None:
        """A tool call is being written or is running."""

    def result(self, call: Call, ok: bool, text: str, diff: str = "") -> None:
        """A tool call has ended."""

    def refused(self, call: Call, reason: str) -> None:
        self.result(call, False, reason)

    def notice(self, text: str) -> None:
        """Something about the connection or the queue."""

    def ask(self, question: Question) -> Answer | None:
        """Called only if `can_ask`. None cancels the turn."""
        return None
