"""A run's stream as it is stored: one row for each commit, naming messages by id."""

from collections.abc import Sequence

import msgspec

from scrubjay.domain.events import Aspect, DeltaEvent, MessageEvent
from scrubjay.domain.prompts import Delta
from scrubjay.domain.records import from_micros, micros, now
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql, Tx


class _Deltas(msgspec.Struct, tag="pieces", array_like=True):
    first_seq: int
    message_id: str
    step_id: str
    agent_id: str
    name: str | None
    deltas: list[Delta]
    began_at: int


class _MessageRef(msgspec.Struct, tag="said", array_like=True):
    seq: int
    message_id: str
    aspect: Aspect
    streamed: bool


_decode = msgspec.json.Decoder(list[_Deltas | _MessageRef]).decode


def append(tx: Tx, run_id: str, events: Sequence[DeltaEvent | MessageEvent]) -> None:
    entries: list[_Deltas | _MessageRef] = []
    for event in events:
        if isinstance(event, MessageEvent):
            entries.append(_MessageRef(event.seq, event.message.id, event.aspect, event.streamed))
        elif entries and isinstance(last := entries[-1], _Deltas) and last.message_id == event.message_id:
            last.deltas.append(event.delta)
        else:
            author = (event.step_id, event.agent_id, event.name)
            entries.append(_Deltas(event.seq, event.message_id, *author, [event.delta], micros(event.began_at)))
    if entries:
        query = "INSERT INTO run_events (run_id, last_seq, created_at, data) VALUES (?, ?, ?, ?)"
        tx.later(query, run_id, events[-1].seq, micros(now()), msgspec.json.encode(entries).decode())


async def after(sql: Sql, run_id: str, seq: int) -> list[DeltaEvent | MessageEvent]:
    query = "SELECT data FROM run_events WHERE run_id = ? AND last_seq > ? ORDER BY last_seq"
    entries = [e for (data,) in await sql.rows(query, run_id, seq) for e in _decode(data)]
    messages = await MESSAGES.by_ids(sql, {e.message_id for e in entries if isinstance(e, _MessageRef)})
    events: list[DeltaEvent | MessageEvent] = []
    for e in entries:
        if isinstance(e, _Deltas):
            numbered, began_at = enumerate(e.deltas, e.first_seq), from_micros(e.began_at)
            events += [
                DeltaEvent(n, e.message_id, e.step_id, e.agent_id, e.name, delta, began_at) for n, delta in numbered
            ]
        elif e.message_id in messages:
            events.append(MessageEvent(e.seq, messages[e.message_id], e.aspect, e.streamed))
    return [event for event in events if event.seq > seq]


async def kept(sql: Sql, run_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM run_events WHERE run_id = ? LIMIT 1", run_id))
