"""A chat as a front end keeps it: the client holds the history, and sends all of it with each request.

The history is cut into exchanges. A run keeps digests of its exchange, by which later requests find it again.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scrubjay.domain.messages import Decision, Image, Message, ToolResult, spoken_text
from scrubjay.domain.records import Value
from scrubjay.domain.redaction import FORGOTTEN

SESSION_PREFIX = "chat:"

_MIN_QUOTE_CHARS, _MAX_QUOTE_CHARS = 24, 200
_NOT_WORDS = re.compile(r"\W+")


class Sent(NamedTuple):
    """One message of a client's history. One with the role `tool` holds results and decisions."""

    message: Message
    id: str | None = None  # the client's own, if its protocol has them


class ChatMark(Value, frozen=True):
    """Where a run stands in its chat. No two scopes share a digest, nor do chats with different ids."""

    input: str  # of the user's message
    before: str  # of all of the user's earlier messages
    parent: str  # of those, and the reply that this message follows
    imported: int = 0  # how many earlier exchanges it brought with it
    twins: tuple[str, ...] = ()  # of the replies to identical first messages whose place it took
    # The conversation as the turn found it, and as it is left if the turn is taken back.
    generation: int = 1
    active_agent_id: str | None = None
    stack: tuple[str, ...] = ()


class ChatMove(NamedTuple):
    """What is done to a chat in the commit that accepts a turn."""

    replaces: Sequence[str] = ()  # the runs of the last turn, which the client has regenerated or edited
    branches_before: str | None = None  # a run; the turn goes into a fork that ends before it
    session_key: str | None = None  # the chat's, if the turn's conversation is to take it over


NO_MOVE = ChatMove()


@dataclass(slots=True)
class Exchange:
    """A user's message, and all that follows it up to the next. A greeting that opens a chat has no such message."""

    mark: ChatMark
    has_id: bool = False
    system: str = ""  # the prompt that it is sent with
    messages: list[Message] = field(default_factory=list)

    @property
    def reply(self) -> str:
        return "".join(spoken_text(message) for message in self.messages if message.role == "assistant")

    @property
    def answers(self) -> list[ToolResult | Decision]:
        return [part for each in self.messages for part in each.parts if isinstance(part, ToolResult | Decision)]


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


def _content(message: Message) -> str:
    """Without text that the client attached, which it may leave out next time."""
    images = [part.url for part in message.parts if isinstance(part, Image)]
    files = [hashlib.sha256(file.data or b"").hexdigest() for file in message.files]
    return "\0".join([message.own_text.strip(), *images, *files])


def _words(text: str) -> str:
    """Clients trim and rejoin what they were sent, so replies are compared without spaces and punctuation."""
    return _NOT_WORDS.sub("", text)


def reply_digest(reply: str) -> str:
    return _digest(_words(reply))


def is_same_reply(said: Sequence[str], shown: str) -> bool:
    """Whether a client's copy is of what the agent said in a turn's steps. It may be cut short, or have more in it."""
    if any(FORGOTTEN in text for text in said):
        return True
    steps, copy = list(map(_words, said)), _words(shown)
    return copy in "".join(steps) or all(step in copy for step in steps)


def quotes_reply(text: str, reply: str) -> bool:
    """Whether the text holds the opening of a reply that is too long to be there by chance."""
    opening = _words(reply)[:_MAX_QUOTE_CHARS]
    return len(opening) >= _MIN_QUOTE_CHARS and opening in _words(text)


def exchanges(scope_id: str, chat_id: str | None, history: Iterable[Sent]) -> list[Exchange]:
    found: list[Exchange] = []
    root = _digest(scope_id, chat_id or "")
    for message, id in history:
        if message.role == "user" or not found:
            own = _digest(root, message.role, id or _content(message))
            before = _digest(found[-1].mark.before, found[-1].mark.input) if found else root
            parent = _digest(before, _words(found[-1].reply) if found else "")
            found.append(Exchange(ChatMark(own, before, parent), has_id=bool(id)))
        found[-1].messages.append(message)
    return found
