"""How far a channel's direct messages have been read, for a platform that doesn't keep track of that."""

from collections.abc import Callable, Iterable
from datetime import datetime

from scrubjay.gateway.background import Clock
from scrubjay.gateway.settings import RECORDS_KEPT, Id
from scrubjay.store import channels
from scrubjay.store.sql import Store


class Bookmark:
    def __init__(self, store: Store, channel: str, allow_from: Callable[[], Iterable[Id]], clock: Clock) -> None:
        self._store, self._channel, self._allow_from, self._clock = store, channel, allow_from, clock

    async def unread(self) -> tuple[datetime, list[str]]:
        """The time since which messages may have been missed, and the senders to check. A first connection has none."""
        store, now = self._store, self._clock()
        since = await channels.heard_until(store, self._channel)
        if since is None:
            await self.move(now)
            return now, []
        people = set(map(str, self._allow_from()))
        people.update(await channels.paired_senders(store, self._channel))
        return max(since, now - RECORDS_KEPT), sorted(people)  # the ids of older messages are gone

    async def move(self, to: datetime) -> None:
        await self._store.write(lambda tx: channels.note_heard(tx, self._channel, to))
