"""Holds a run's events in memory, for its followers on this node."""

import asyncio
import time
from collections.abc import Sequence

from scrubjay.domain.events import DeltaEvent, MessageEvent
from scrubjay.domain.runs import Run

WANTED = "run_wanted"  # the topic on which a follower asks the run's node for deltas; see `relay`
ASK_SECONDS = 1.0


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Feed:
    """A run's events on this node. Each follower reads at its own pace, so a slow one holds up nobody.

    Only its methods change it. The node that runs the turn calls them, and followers read through a `RunHandle`.
    """

    def __init__(self) -> None:
        self.live_after: int | None = None  # while this node runs the turn, `events` has all that follow this `seq`
        self.events: list[DeltaEvent | MessageEvent] = []
        self.complete = False  # `events` is the run's whole output
        self.final: Run | None = None
        self.speaker = ""
        self.stall_reason: str | None = None  # why the run can't go on for now
        self.callers: set[asyncio.Future[None]] = set()  # the disconnections of those who wait for the reply
        self.mirrored_after: int | None = None  # while another node runs it: the `seq` of its last stored event
        self.mirrored: list[DeltaEvent] = []  # and the deltas that follow that, with no gap
        self._asked_at = -ASK_SECONDS
        self.version = 0
        self._waiters: set[asyncio.Future[None]] = set()  # cheaper than an Event and a time-out, at every token

    def wake(self) -> None:
        self.version += 1
        for waiter in self._waiters:
            _release(waiter)

    def open(self, run: Run, *, complete: bool) -> None:
        self.live_after, self.events, self.complete = run.last_seq, [], complete
        self.wake()

    def set_speaker(self, name: str) -> None:
        self.speaker = name

    def add_caller(self, disconnected: asyncio.Future[None]) -> None:
        self.callers.add(disconnected)
        disconnected.add_done_callback(self.callers.discard)

    def publish(self, delta: DeltaEvent) -> None:
        self.events.append(delta)
        self.wake()

    def publish_commit(self, run: Run, new: Sequence[MessageEvent]) -> None:
        self.final, self.stall_reason = run if run.finished else None, None
        self.events += new
        self.wake()

    def unstored(self) -> tuple[int, list[DeltaEvent]]:
        """The `seq` of the last stored event, and the deltas since."""
        deltas: list[DeltaEvent] = []
        for event in reversed(self.events):
            if isinstance(event, MessageEvent):
                return event.seq, deltas[::-1]
            deltas.append(event)
        return self.live_after or 0, deltas[::-1]

    def mirror(self, stored: int, deltas: Sequence[DeltaEvent]) -> None:
        if self.mirrored_after is None or stored > self.mirrored_after:
            self.mirrored_after, self.mirrored = stored, []
        for delta in deltas:
            if delta.seq == self.mirrored_after + len(self.mirrored) + 1:
                self.mirrored.append(delta)
        self.wake()

    def is_mirrored_to(self, seq: int) -> bool:
        """Whether that is the newest of the deltas that another node has sent."""
        return self.live_after is None and bool(self.mirrored) and self.mirrored[-1].seq == seq

    def is_time_to_ask(self) -> bool:
        """True once in a while, for all of this node's followers together."""
        if due := time.monotonic() - self._asked_at >= ASK_SECONDS:
            self._asked_at = time.monotonic()
        return due

    def invalidate(self) -> None:
        """Makes followers read the run's output from the store, because forgetting may have changed it there."""
        self.complete = False

    def detach(self) -> None:
        """This node no longer runs the turn, and didn't finish it."""
        self.live_after, self.events, self.complete, self.stall_reason = None, [], False, None
        self.wake()

    def stall(self, reason: str) -> None:
        self.stall_reason = reason
        self.wake()

    async def changed(self, since: int, timeout: float | None) -> None:
        if self.version != since:
            return
        loop = asyncio.get_running_loop()
        self._waiters.add(waiter := loop.create_future())
        timer = None if timeout is None else loop.call_later(timeout, _release, waiter)
        try:
            await waiter
        finally:
            self._waiters.discard(waiter)
            if timer:
                timer.cancel()
