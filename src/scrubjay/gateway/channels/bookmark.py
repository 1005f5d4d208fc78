"""How far a channel's messages have been read, for a platform that doesn't keep track of that."""

from collections.abc import Callable
from datetime import datetime

from scrubjay.gateway.background import Clock
from scrubjay.gateway.settings import RECORDS_KEPT, Channel
from scrubjay.store import channels, pairings
from scrubjay.store.sql import Store


class Bookmark:
    def __init__(self, store: Store, channel: str, config: Callable[[], Channel], clock: Clock) -> None:
        self._store, self._channel, self._config, self._clock = store, channel, config, clock

    async def unread(self) -> tuple[datetime, list[str]]:
        """The time since which messages may have been missed, and the senders to check. A first connection has none."""
        store, now = self._store, self._clock()
        since = await channels.heard_until(store, self._channel)
        if since is None:
            await self.move(now)
            return now, []
        people = set(map(str, (*self._config().owner, *self._config().allow_from)))
        people.update(await pairings.paired_senders(store, self._channel))
        return max(since, now - RECORDS_KEPT), sorted(people)  # the ids of older messages are gone

    def covers(self, *ids: str | None) -> bool:
        """Whether people may write to the bot in a group, given its id and its server's."""
        config = self._config()
        if config.group_policy != "allowlist":
            return config.group_policy == "open"
        return not {"*", *ids}.isdisjoint(map(str, config.groups))

    async def move(self, to: datetime) -> None:
        await self._store.write(lambda tx: channels.note_heard(tx, self._channel, to))

    async def position(self, bot_id: str) -> str | None:
        """In a platform's own stream of events. That of another account, which the channel had before, is no use."""
        account, _, position = (await channels.stream_position(self._store, self._channel) or "").partition(" ")
        return position if account == bot_id else None

    async def set_position(self, bot_id: str, position: str) -> None:
        await self._store.write(lambda tx: channels.note_position(tx, self._channel, f"{bot_id} {position}"))
