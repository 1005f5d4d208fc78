"""A run's stream as it is stored: one row for each commit. It names messages by id, and copies none of their text."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal

import msgspec

from scrubjay.domain.events import Aspect, DeltaEvent, MessageEvent
from scrubjay.domain.messages import Message, Reasoning, spoken_by
from scrubjay.domain.prompts import Delta
from scrubjay.domain.records import from_micros, micros, now
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql, Tx

# One of a message's texts: the kind of its deltas, and their call's id.
_Source = tuple[Literal["text", "reasoning", "call", "restart"], str | None]
# A number is a delta of so many further characters of the last source named. In a string, each letter is such a number.
_Piece = _Source | int | str | Delta
_LETTERS = string.ascii_letters


class _Deltas(msgspec.Struct, tag="pieces", array_like=True):
    first_seq: int
    message_id: str
    step_id: str
    agent_id: str
    name: str | None
    pieces: list[_Piece]
    began_at: int


class _MessageRef(msgspec.Struct, tag="said", array_like=True):
    seq: int
    message_id: str
    aspect: Aspect
    streamed: bool
    speech_streamed: bool = False


_decode = msgspec.json.Decoder(list[_Deltas | _MessageRef]).decode


def _texts(message: Message) -> defaultdict[_Source, str]:
    texts = defaultdict[_Source, str](str)
    texts["text", None] = message.text
    texts["reasoning", None] = "\n".join(p.text for p in message.parts if isinstance(p, Reasoning) and p.text)
    for call in message.calls:
        texts["call", call.id], texts["text", call.id] = call.arguments, spoken_by(call) or ""
    return texts


def _pieces(deltas: Sequence[Delta], message: Message) -> Iterator[_Piece]:
    """A delta is kept as it is if it names a call, or if the message doesn't have its text."""
    texts, read = _texts(message), Counter[_Source]()
    for source, some in groupby(deltas, lambda delta: (delta.kind, delta.call_id)):
        yield source
        text, at = texts[source], read[source]
        for delta in some:
            yield len(delta.text) if delta.name is None and text.startswith(delta.text, at) else delta
            at += len(delta.text)
        read[source] = at


def _packed(pieces: Iterable[_Piece]) -> Iterator[_Piece]:
    spelled = (_LETTERS[each] if isinstance(each, int) and each < len(_LETTERS) else each for each in pieces)
    for kind, group in groupby(spelled, type):
        some = list(group)
        yield from ["".join(map(str, some))] if kind is str else some


def _unpacked(pieces: Iterable[_Piece]) -> Iterator[_Source | int | Delta]:
    for piece in pieces:
        yield from map(_LETTERS.index, piece) if isinstance(piece, str) else [piece]


def _deltas(pieces: Sequence[_Piece], message: Message) -> Iterator[Delta]:
    source: _Source = ("text", None)
    texts, read = _texts(message), Counter[_Source]()
    for piece in _unpacked(pieces):
        if isinstance(piece, tuple):
            source = piece
            continue
        text, at = texts[source], read[source]
        delta = Delta(source[0], text[at : at + piece], source[1]) if isinstance(piece, int) else piece
        read[source] += len(delta.text)
        yield delta


def append(tx: Tx, run_id: str, deltas: Sequence[DeltaEvent], written: Sequence[MessageEvent]) -> None:
    """The deltas of a try that failed belong to no message, and a replay leaves them out."""
    if not written:
        return
    messages = {event.message.id: event.message for event in written}
    entries: list[_Deltas | _MessageRef] = []
    for message_id, group in groupby(deltas, lambda event: event.message_id):
        if message_id in messages:
            first = (events := list(group))[0]
            pieces = list(_packed(_pieces([event.delta for event in events], messages[message_id])))
            author = (first.step_id, first.agent_id, first.name)
            entries.append(_Deltas(first.seq, message_id, *author, pieces, micros(first.began_at)))
    entries += [_MessageRef(e.seq, e.message.id, e.aspect, e.streamed, e.speech_streamed) for e in written]
    query = "INSERT INTO run_events (run_id, last_seq, created_at, data) VALUES (?, ?, ?, ?)"
    tx.later(query, run_id, written[-1].seq, micros(now()), msgspec.json.encode(entries).decode())


async def after(sql: Sql, run_id: str, seq: int) -> list[DeltaEvent | MessageEvent]:
    query = "SELECT data FROM run_events WHERE run_id = ? AND last_seq > ? ORDER BY last_seq"
    entries = [e for (data,) in await sql.rows(query, run_id, seq) for e in _decode(data)]
    messages = await MESSAGES.by_ids(sql, {e.message_id for e in entries})
    events: list[DeltaEvent | MessageEvent] = []
    for e in entries:
        if (message := messages.get(e.message_id)) is None:
            continue
        if isinstance(e, _Deltas):
            numbered, began_at = enumerate(_deltas(e.pieces, message), e.first_seq), from_micros(e.began_at)
            events += [
                DeltaEvent(n, e.message_id, e.step_id, e.agent_id, e.name, delta, began_at) for n, delta in numbered
            ]
        else:
            events.append(MessageEvent(e.seq, message, e.aspect, e.streamed, e.speech_streamed))
    return [event for event in events if event.seq > seq]


async def kept(sql: Sql, run_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM run_events WHERE run_id = ? LIMIT 1", run_id))
