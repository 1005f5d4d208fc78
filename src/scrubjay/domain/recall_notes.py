"""The note in which a turn is shown what was recalled for it.

Each line is a part of its own, and `details` has the id of what it shows, so that a line can be traced and erased.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.domain.messages import Message, Text, new_message
from scrubjay.domain.redaction import FORGOTTEN

_IDS = "recalled"


class Line(NamedTuple):
    id: str  # of a fact, a message or a passage; empty for a heading
    text: str

    @property
    def erased(self) -> bool:
        return self.text == FORGOTTEN


def new_note(agent_id: str, lines: Iterable[Line]) -> Message:
    ids, texts = zip(*lines, strict=True)
    return new_message("system", map(Text, texts), origin="note", agent_id=agent_id, details={_IDS: list(ids)})


def is_recall_note(message: Message) -> bool:
    return message.origin == "note" and _IDS in (message.details or ())


def _all_lines(message: Message) -> Iterator[Line]:
    ids = message.details[_IDS] if message.details and is_recall_note(message) else ()
    return (Line(id, part.text) for id, part in zip(ids, message.parts, strict=False) if isinstance(part, Text))


def lines_of(message: Message) -> list[Line]:
    """Without headings. Any other kind of message has none."""
    return [line for line in _all_lines(message) if line.id]


def without(message: Message, ids: Collection[str]) -> Message:
    """The note with those lines erased."""
    if not any(line.id in ids for line in lines_of(message)):
        return message
    return replace(message, parts=tuple(Text(FORGOTTEN if id in ids else text) for id, text in _all_lines(message)))
