"""Passes each project's changes to its subscribers, on this node and on others.

A node that has subscribers tells the others so at intervals. Until one does, a commit sends nothing.
"""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import msgspec

from scrubjay.domain.changes import EVERYTHING, Change, ChangeSet, Kind
from scrubjay.store.changes.statements import Journal

GATHER_SECONDS = 0.05
INTEREST_SECONDS = 60.0


class _Notice(msgspec.Struct, omit_defaults=True):
    sender: str
    joined: bool = False  # the sender is new or was cut off, and knows of nobody's interest
    wanted: list[str] = []  # projects
    changes: dict[str, list[Change]] = {}
    announced: Kind | None = None


class Subscription:
    """Begins with every kind, as anything may have changed before it."""

    def __init__(self) -> None:
        self._changes, self._woken = ChangeSet(), asyncio.Event()
        self.ended = False
        self.add(EVERYTHING)

    def add(self, changes: Iterable[Change]) -> None:
        self._changes.add(changes)
        self._woken.set()

    def end(self) -> None:
        self.ended = True
        self._woken.set()

    async def take(self, timeout: float) -> list[Change]:
        """What has changed since the last call. It waits for something, up to `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._woken.wait()
        self._woken.clear()
        return self._changes.take()


class ChangeFeed:
    def __init__(self, broadcast: Callable[[str], None] | None = None) -> None:
        """`broadcast` gets a text to every node's `receive`, if there can be other nodes."""
        self._broadcast, self._name = broadcast, secrets.token_hex(8)
        self._subscriptions: dict[str, set[Subscription]] = {}
        self._wanted_until: dict[str, float] = {}  # the projects that other nodes listen to
        self._unsent: defaultdict[str, ChangeSet] = defaultdict(ChangeSet)
        self._sending: asyncio.TimerHandle | None = None
        self._renewing: asyncio.TimerHandle | None = None
        self._ended = False

    @contextmanager
    def subscribe(self, project: str) -> Iterator[Subscription]:
        subscription, first = Subscription(), project not in self._subscriptions
        self._subscriptions.setdefault(project, set()).add(subscription)
        if self._ended:
            subscription.end()
        if first:
            self._show_interest()
        try:
            yield subscription
        finally:
            self._subscriptions[project].remove(subscription)
            if not self._subscriptions[project]:
                del self._subscriptions[project]

    def committed(self, journal: Journal) -> None:
        if self._wanted_until:
            now = time.monotonic()
            self._wanted_until = {project: until for project, until in self._wanted_until.items() if until > now}
        if self._subscriptions or self._wanted_until:
            for project, change in journal.changes():
                if project in self._subscriptions or project in self._wanted_until:
                    self._gather(project, [change])

    def announce(self, kind: Kind) -> None:
        """Tells every project of a change to something that is not in the store."""
        self._tell_all([Change(kind)])
        if self._wanted_until:
            self._send(_Notice(self._name, announced=kind))

    def connected(self) -> None:
        """The link to the other nodes is new, so notices may have been lost in both directions."""
        self._wanted_until.clear()
        self._tell_all(EVERYTHING)
        self._send(_Notice(self._name, joined=True, wanted=list(self._subscriptions)))

    def receive(self, text: str) -> None:
        notice, now = msgspec.json.decode(text, type=_Notice), time.monotonic()
        if notice.sender == self._name:
            return
        if notice.joined:
            self._show_interest()
        for project in notice.wanted:
            if notice.joined or self._wanted_until.get(project, 0) <= now:
                self._gather(project, EVERYTHING)  # for what was committed here before this node knew
            self._wanted_until[project] = now + INTEREST_SECONDS
        if notice.announced:
            self._tell_all([Change(notice.announced)])
        self._tell(notice.changes)

    def end_subscriptions(self) -> None:
        """For a node that is stopping. Its commits still reach the others."""
        self._ended = True
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.end()

    def close(self) -> None:
        self.end_subscriptions()
        self._flush()
        if self._renewing:
            self._renewing.cancel()

    def _gather(self, project: str, changes: Iterable[Change]) -> None:
        self._unsent[project].add(changes)
        self._sending = self._sending or asyncio.get_running_loop().call_later(GATHER_SECONDS, self._flush)

    def _flush(self) -> None:
        changes = {project: unsent.take() for project, unsent in self._unsent.items()}
        self._unsent.clear()
        self._sending = None
        self._tell(changes)
        if wanted := {project: some for project, some in changes.items() if project in self._wanted_until}:
            self._send(_Notice(self._name, changes=wanted))

    def _tell(self, changes: Mapping[str, Sequence[Change]]) -> None:
        for project, some in changes.items():
            for subscription in self._subscriptions.get(project, ()):
                subscription.add(some)

    def _tell_all(self, changes: Sequence[Change]) -> None:
        self._tell(dict.fromkeys(self._subscriptions, changes))

    def _show_interest(self) -> None:
        if self._renewing:
            self._renewing.cancel()
        if self._broadcast and self._subscriptions:
            self._send(_Notice(self._name, wanted=list(self._subscriptions)))
            self._renewing = asyncio.get_running_loop().call_later(INTEREST_SECONDS / 3, self._show_interest)

    def _send(self, notice: _Notice) -> None:
        if self._broadcast:
            self._broadcast(msgspec.json.encode(notice).decode())
