"""Which messages are a person's own, and how they are cut into batches for a model."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Entry
from scrubjay.domain.scopes import Scope, is_group
from scrubjay.memory.facts.quotes import own_words
from scrubjay.store.fact_queue import Source

PERSONAL_ENTRIES: tuple[Entry, ...] = ("api", "terminal", "embedded", "channel")
MAX_MESSAGE_CHARS = 50_000  # beyond this it is a pasted document, and is not read

# An imported history has no runs to tell who wrote a message, so the server's own are known by how they open.
_FROM_SERVER = re.compile(
    r"\[(?:Heartbeat\.|Scheduled job |A reminder that you set |Event\]|The webhook |keep-alive\])"
    r'|\s*\{\s*"type":\s*"(?:login|heartbeat|system_alert)"'
)
_CHAT_HEADING = re.compile(r"^\[(?:Earlier in this chat|The message to answer|Also sent, but not).*\]$", re.MULTILINE)
_GROUP_SPEAKER = re.compile(r"^(?:([^\s():\[\]][^():\[\]\n]*) )?\(([^()\s]+)\): ", re.MULTILINE)
_BREAKS = ("\n\n", "\n", ". ", "。", " ")


class Piece(NamedTuple):
    source: Source
    text: str
    read_chars: int | None  # of the message, after this piece; None if it is the last


def is_personal(message: Message) -> bool:
    from_agent = (message.sender_id or "").startswith("agent-")
    return not (from_agent or TRANSCRIPT_OF in (message.details or ()) or _FROM_SERVER.match(message.text))


def speaker_of(message: Message, scope: Scope) -> str | None:
    """In a group, the name that opens each of a person's lines."""
    named = _GROUP_SPEAKER.search(message.text) if is_group(scope.audience) else None
    return (named[1] or named[2]) if named else message.name


def stated_in(message: Message, scope: Scope) -> str:
    """What is read of a message. Quotations go before it is cut up, as a piece wouldn't show where one began."""
    if not is_personal(message):
        return ""
    text = _CHAT_HEADING.sub("", message.own_text[:MAX_MESSAGE_CHARS])
    return own_words(_GROUP_SPEAKER.sub("", text) if is_group(scope.audience) else text)


def _pieces(source: Source, text: str, max_chars: int) -> Iterator[Piece]:
    start = source.read_chars
    while len(text) - start > max_chars:
        limit = start + max_chars
        cuts = (at + len(mark) for mark in _BREAKS if (at := text.rfind(mark, start + max_chars // 2, limit)) >= 0)
        end = next(cuts, limit)
        yield Piece(source, text[start:end], end)
        start = end
    yield Piece(source, text[start:], None)


def batches(
    sources: Iterable[Source], text_of: Callable[[Message], str], max_messages: int, max_chars: int
) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    room = max_chars
    for source in sources:
        for piece in _pieces(source, text_of(source.message), max_chars):
            if batch and (len(batch) == max_messages or len(piece.text) > room or batch[-1].source is source):
                yield batch
                batch, room = [], max_chars
            batch.append(piece)
            room -= len(piece.text)
    if batch:
        yield batch
