"""A conversation's log: messages made of typed parts."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import Json, Record, Value, new_id
from scrubjay.domain.text import parse_json


class Attachment(Value, frozen=True):
    """A file in a message. Its bytes are stored apart, and go when the message goes."""

    id: str
    name: str
    media_type: str
    size: int
    unshown: int = 0  # how many characters at the end of a document's text its message leaves out
    problem: str | None = None  # why the model can't know what it holds
    # Never in a stored message:
    data: bytes | None = None
    text: str | None = None  # a document's


class Text(Value, frozen=True, tag="text", gc=False):
    text: str
    phase: str | None = None  # OpenAI's "commentary" or "final_answer", which it wants back with the text
    attached: bool = False  # added by the client, such as a file or a command's output: not the sender's own words
    file: Attachment | None = None  # the document or voice note that this text stands for
    quoted_user: str | None = None  # whose words or file this is, if the sender quoted or forwarded it


# How the server's note before a chat's edited message begins.
EDIT_NOTE = "[This is an earlier message, as it reads now that the sender has edited it."
_QUOTATION = re.compile(r"\[[^\n]*\]\n> ")
ANNOUNCED = "announced"  # in the `details` of a message that quotes what was posted in its chat


class Image(Value, frozen=True, tag="image"):
    url: str  # http(s), or data:<media type>;base64,<data>; empty while the image is only in `file`
    detail: str | None = None
    file: Attachment | None = None
    quoted_user: str | None = None


class Reasoning(Value, frozen=True, tag="reasoning"):
    text: str
    signature: str | None = None  # a provider's proof, which it wants back with the text
    redacted: str | None = None  # opaque data that stands in for the text


class ToolCall(Value, frozen=True, tag="call"):
    id: str
    name: str
    arguments: str  # JSON text as the model wrote it, so possibly broken
    signature: str | None = None


SEND_MESSAGE = "send_message"
MAX_CALLS = 128  # of one reply. Later ones get an error as their result.

# How the result of a denied or stopped call begins.
DENIED = "The request to call the tool was denied."
CANCELLED = "The run was cancelled."
RESET = "The conversation was reset."


class ToolResult(Value, frozen=True, tag="result"):
    call_id: str
    text: str
    ok: bool = True
    name: str = ""
    images: tuple[Image, ...] = ()
    stdout: tuple[str, ...] | None = None
    stderr: tuple[str, ...] | None = None
    files: tuple[Attachment, ...] = ()  # that the call sent to the user

    @property
    def outcome(self) -> Literal["denied", "stopped"] | None:
        """Tells a call that somebody denied or stopped from one that failed."""
        if self.ok:
            return None
        if self.text.startswith(DENIED):
            return "denied"
        return "stopped" if self.text.startswith((CANCELLED, RESET)) else None


class Decision(Value, frozen=True, tag="decision"):
    """A client's answer to a call that waited for approval."""

    call_id: str
    approve: bool
    reason: str | None = None


class Decider(Value, frozen=True):
    """Who answered an approval request."""

    kind: Literal["admin", "key", "token", "channel", "python", "timeout"]
    id: str | None = None  # a key's name, a token's id, or `CHANNEL:SENDER`


Part = Text | Image | Reasoning | ToolCall | ToolResult | Decision

# `approval` holds a client's Decisions and ToolResults; the results that the model reads are in `tool`.
Role = Literal["system", "user", "assistant", "tool", "approval", "summary"]

# Set when neither a person nor the model wrote the message.
Origin = Literal[
    "prompt",  # the listed snapshot of the system message; never sent to a model
    "note",  # a changed block or recalled memories; sent to the model, never listed
    "heartbeat",  # separates the steps of a heartbeat-style agent
    "repeat",  # puts a resumed turn's input last again; sent to the model, never listed
    "handoff",  # a navigation's execute, emit or flush message
    "move",  # records a handoff in `details`; never sent to a model
]


# With `gc=False`, here and on `Text`, the collector skips them. Walking a large import's would stop every thread.
class Message(Record, kw_only=True, frozen=True, gc=False):
    role: Role
    parts: tuple[Part, ...]
    agent_id: str = ""  # the author, or the agent that was addressed; set when the message joins a log
    conversation_id: str = ""  # where it was written; forks share it
    scope_id: str = ""  # of that conversation; empty if that is the home scope of `agent_id`
    run_id: str | None = None
    step_id: str | None = None
    otid: str | None = None
    name: str | None = None
    sender_id: str | None = None
    group_id: str | None = None
    timezone: str | None = None  # its writer's at the time, for the stamp that the model sees
    origin: Origin | None = None
    awaiting: tuple[str, ...] = ()  # ids of the calls that wait for the client
    client_calls: tuple[str, ...] = ()  # those of them that are for the client's own tools
    decided_by: Decider | None = None  # of an `approval`
    stopped: bool = False  # a reply as far as it had come when its run was cancelled
    details: Json | None = None  # a summary's figures, or a handoff's "from" and "to"

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def own_text(self) -> str:
        """The text without what was attached to it."""
        return "\n".join([part.text for part in self.parts if isinstance(part, Text) and not part.attached])

    @property
    def reasoning(self) -> str:
        return "\n".join([part.text for part in self.parts if isinstance(part, Reasoning) and part.text])

    @property
    def files(self) -> list[Attachment]:
        found: list[Attachment | None] = []
        for part in self.parts:
            if isinstance(part, ToolResult):
                found += [*(image.file for image in part.images), *part.files]
            elif isinstance(part, Text | Image):
                found.append(part.file)
        return list(filter(None, found))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]


def is_edit_note(part: Part) -> bool:
    """Such a note is for the turn that reads the edit. It is no part of what is searched, recalled or forgotten."""
    return isinstance(part, Text) and part.attached and part.text.startswith(EDIT_NOTE)


def is_quotation(part: Part) -> bool:
    """Whether it is what a chat's message forwards or replies to: a heading in brackets, and lines marked with `>`."""
    return isinstance(part, Text) and part.attached and not part.file and bool(_QUOTATION.match(part.text))


def spoken_text(message: Message) -> str:
    """What an assistant's message says to the user: its text, and whatever it passes to `send_message`."""
    texts = [part.text for part in message.parts if isinstance(part, Text) and not is_edit_note(part)]
    return "\n".join(filter(None, ["\n".join(texts), *map(spoken_by, message.calls)]))


def spoken_by(call: ToolCall, tool: str = SEND_MESSAGE, argument: str = "message") -> str | None:
    if call.name == tool:
        with suppress(Malformed, KeyError, TypeError):
            return str(parse_json(call.arguments)[argument])
    return None


def new_message(role: Role, content: str | Iterable[Part], **fields: object) -> Message:
    parts = (Text(content),) if isinstance(content, str) else tuple(content)
    return Message(id=new_id("message"), role=role, parts=parts, **fields)  # type: ignore[arg-type]
