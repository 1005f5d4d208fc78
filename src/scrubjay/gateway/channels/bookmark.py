"""How far a channel's direct messages have been read, for a platform that doesn't keep track of that."""

from datetime import datetime

from scrubjay.gateway.parts import RECORDS_KEPT, Parts
from scrubjay.store import channels


class Bookmark:
    def __init__(self, parts: Parts, channel: str) -> None:
        self._parts, self._channel = parts, channel

    async def unread(self) -> tuple[datetime, list[str]]:
        """Since when messages may have been missed, and whose count. A channel's first connection has missed none."""
        store, now = self._parts.store, self._parts.clock()
        since = await channels.heard_until(store, self._channel)
        if since is None:
            await self.move(now)
            return now, []
        people = set(map(str, self._parts.settings.channels[self._channel].allow_from))
        people.update(await channels.paired_senders(store, self._channel))
        return max(since, now - RECORDS_KEPT), sorted(people)  # of an older message, we can't tell that it is new

    async def move(self, to: datetime) -> None:
        await self._parts.store.write(lambda tx: channels.note_heard(tx, self._channel, to))
