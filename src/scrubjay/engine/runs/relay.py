"""Passes a run's deltas to followers on other nodes, which would otherwise see them only once they are stored.

A follower asks again and again, and says what it has. So a lost notice is made up for, and nothing is sent for a run
that nobody follows from elsewhere.
"""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from scrubjay.domain.events import DeltaEvent
from scrubjay.engine.runs.feed import ASK_SECONDS, WANTED, Feed
from scrubjay.store.sql import SharedDatabase

_DELTAS = "run_deltas"
_GATHER_SECONDS = 0.02
_INTEREST_SECONDS = 3 * ASK_SECONDS


class _Notice(msgspec.Struct, array_like=True):
    run_id: str
    stored: int  # the store has the run's events as far as this `seq`
    deltas: list[DeltaEvent]


_decode = msgspec.json.Decoder(_Notice).decode


@dataclass(slots=True)
class _Interest:
    sent: int  # the last `seq` that every follower has
    until: float = 0


class Relay:
    def __init__(self, db: SharedDatabase, feeds: Mapping[str, Feed]) -> None:
        self._db, self._feeds = db, feeds
        self._interests: dict[str, _Interest] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        db.listen(WANTED, self._on_wanted)
        db.listen(_DELTAS, self._on_deltas)

    def _on_wanted(self, text: str) -> None:
        run_id, _, known = text.partition(" ")
        if (feed := self._feeds.get(run_id)) is None or feed.live_after is None or feed.final:
            return
        if (interest := self._interests.get(run_id)) is None:
            interest = self._interests[run_id] = _Interest(int(known))
            self._tasks.add(task := asyncio.create_task(self._send(run_id, feed, interest)))
            task.add_done_callback(self._tasks.discard)
        interest.sent, interest.until = min(interest.sent, int(known)), time.monotonic() + _INTEREST_SECONDS
        feed.wake()

    async def _send(self, run_id: str, feed: Feed, interest: _Interest) -> None:
        try:
            while feed.live_after is not None and time.monotonic() < interest.until:
                version, (stored, deltas) = feed.version, feed.unstored()
                notice = _Notice(run_id, stored, deltas[max(0, interest.sent - stored) :])
                self._db.publish(_DELTAS, msgspec.json.encode(notice).decode())
                interest.sent = stored + len(deltas)
                if feed.final:
                    return
                await asyncio.sleep(_GATHER_SECONDS)
                await feed.changed(version, _INTEREST_SECONDS)
        finally:
            del self._interests[run_id]

    def _on_deltas(self, text: str) -> None:
        notice = _decode(text)
        if (feed := self._feeds.get(notice.run_id)) and feed.live_after is None:
            feed.mirror(notice.stored, notice.deltas)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
