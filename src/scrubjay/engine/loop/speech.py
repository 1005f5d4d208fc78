"""Streams the reply of a heartbeat-style agent, which speaks through the arguments of `send_message`."""

import re
from collections.abc import Callable

from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import SEND_MESSAGE, Message, spoken_by
from scrubjay.domain.prompts import Delta
from scrubjay.domain.text import parse_json

_STRING = r'"(?:[^"\\]|\\.)*+"'
_OPENING = re.compile(rf'\s*\{{(?:\s*{_STRING}\s*:\s*(?:{_STRING}|[\w.+-]+)\s*,)*?\s*"message"\s*:\s*"')
_MAX_OPENING_CHARS = 4000  # it is matched afresh at each chunk
# Stops at the closing quote, and before an escape or a surrogate pair that is not complete yet.
_CHARACTERS = re.compile(r'(?:[^"\\]+|\\[^u]|\\u[dD][89abAB]..\\u....|\\u(?![dD][89abAB])....)*+')


class MessageArgument:
    """Decodes the `message` argument of a call whose JSON arrives in chunks. It gives up on what it can't read."""

    def __init__(self) -> None:
        self._unread, self._begun, self._ended = "", False, False

    def feed(self, chunk: str) -> str:
        if self._ended:
            return ""
        self._unread += chunk
        if not self._begun:
            if not (opening := _OPENING.match(self._unread)):
                self._ended = len(self._unread) > _MAX_OPENING_CHARS
                return ""
            self._unread, self._begun = self._unread[opening.end() :], True
        characters = _CHARACTERS.match(self._unread)
        assert characters
        self._unread = self._unread[characters.end() :]
        self._ended = self._unread.startswith('"')
        try:
            return str(parse_json(f'"{characters[0]}"'))
        except Malformed:
            self._ended = True
            return ""


class Speech:
    """Passes on the reply's first `send_message` call as text, and the private text before it as reasoning.

    Unless the model may make `parallel` calls, only its first call counts.
    """

    def __init__(self, publish: Callable[[Delta], None], *, parallel: bool) -> None:
        self._publish, self._parallel = publish, parallel
        self._restart()

    def _restart(self) -> None:
        self._argument, self._said = MessageArgument(), list[str]()
        self._call_id: str | None = None
        self._private: list[str] = []
        self._reasoned = self._called = self.showed_private_text = False

    def __call__(self, delta: Delta) -> None:
        if delta.kind == "restart":
            self._restart()
        elif delta.kind == "reasoning":
            self._reasoned = True
        elif delta.kind == "text":
            self._private.append(delta.text)
        elif delta.name:
            if delta.name == SEND_MESSAGE and not self._call_id and (self._parallel or not self._called):
                self._call_id = delta.call_id
            self._called = True
        if self._call_id:
            self._show_private_text()
        if delta.kind in ("restart", "reasoning"):
            self._publish(delta)
        elif delta.kind == "call" and delta.call_id == self._call_id:
            self._say(self._argument.feed(delta.text))

    def _show_private_text(self) -> None:
        if text := "".join(self._private):
            follows = self._reasoned and not self.showed_private_text
            self._private, self.showed_private_text = [], True
            self._publish(Delta("reasoning", f"\n{text}" if follows else text))

    def _say(self, text: str) -> None:
        if text:
            self._said.append(text)
            self._publish(Delta("text", text, self._call_id))

    def finish(self, message: Message) -> bool:
        """Sends what is left of a call that it has begun to stream. Returns whether followers have all of that call."""
        spoken = next((spoken_by(call) for call in message.calls if call.id == self._call_id), None)
        if not (self._said and spoken and spoken.startswith(said := "".join(self._said))):
            return False
        self._say(spoken[len(said) :])
        return True
