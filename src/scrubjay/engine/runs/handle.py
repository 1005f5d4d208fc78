"""Follows a run: from its feed while this node runs it, and from the store otherwise."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scrubjay.domain.attachments import sent_files
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.events import DeltaEvent, Event, Finished, MessageEvent, messages_in, produced
from scrubjay.domain.messages import Attachment, Message, spoken_text
from scrubjay.domain.runs import Run, StopReason
from scrubjay.engine.runs.feed import WANTED, Feed
from scrubjay.store import events, messages
from scrubjay.store.agents import AGENTS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store

# How often a follower looks at a run that this node is not running. On SQLite no other node can change one.
_POLL_SECONDS = {"postgres": 0.1, "sqlite": 5.0}


@dataclass(frozen=True, slots=True)
class TurnResult:
    run: Run
    messages: Sequence[Message]  # what the run produced, without its input
    agent_name: str  # who spoke last

    @property
    def text(self) -> str:
        """The last reply to the user."""
        texts = (spoken_text(message) for message in reversed(self.messages) if message.role == "assistant")
        return next(filter(None, texts), "")

    @property
    def files(self) -> list[Attachment]:
        """What the agent sent back."""
        return sent_files(self.messages)

    @property
    def stop_reason(self) -> StopReason:
        return self.run.stop_reason or "error"

    @property
    def error(self) -> str | None:
        """Why the turn failed, if it did."""
        return self.run.error.message if self.run.error else None

    @property
    def steered(self) -> bool:
        """Whether the message joined a running turn, whose result has the reply."""
        return self.run.steered_run_id is not None


class RunHandle:
    """A follower's view of a run."""

    def __init__(self, store: Store, run: Run, feed: Feed) -> None:
        self.run, self._feed, self._store = run, feed, store

    def attend(self, disconnected: asyncio.Future[None]) -> None:
        """Says that a caller waits for the reply on an open connection, until `disconnected` is done."""
        self._feed.add_caller(disconnected)

    def _raise_if_stalled(self) -> None:
        if self._feed.stall_reason:
            raise Unavailable(f"{self._feed.stall_reason} The message is safe, and {self.run.id} will go on by itself.")

    async def _stored(self) -> Run:
        # A run is cancelled in the commit that deletes it, or its conversation or agent.
        found = await RUNS.find(self._store, self.run.id)
        return found or replace(self.run, status="cancelled", stop_reason="cancelled")

    async def _read(self, after: int) -> tuple[list[DeltaEvent | MessageEvent], int, Run | None]:
        """The events after `after`, where to go on from, and the run if they are its last."""
        feed, live_after = self._feed, self._feed.live_after
        if live_after is not None and after >= live_after:
            batch = feed.events[bisect_right(feed.events, after, key=lambda event: event.seq) :]
            return batch, batch[-1].seq if batch else after, feed.final
        mirrored_after = feed.mirrored_after
        if live_after is None and mirrored_after is not None and 0 <= after - mirrored_after < len(feed.mirrored):
            self._ask_for_deltas()
            return [*feed.mirrored[after - mirrored_after :]], feed.mirrored[-1].seq, None
        run = await self._stored()  # first, so that no event before its end is missed
        batch = await events.after(self._store, run.id, after)
        if run.status == "running" and run.options.stream_tokens and feed.live_after is None:
            self._ask_for_deltas()
        known = max(batch[-1].seq if batch else after, live_after or 0, mirrored_after or 0)
        return batch, known, run if run.finished else None

    def _ask_for_deltas(self) -> None:
        feed = self._feed
        if (shared := self._store.shared) and feed.is_time_to_ask():
            shared.publish(WANTED, f"{self.run.id} {(feed.mirrored_after or 0) + len(feed.mirrored)}")

    async def batches(self, after: int = 0, timeout: float = 20) -> AsyncIterator[list[Event]]:
        """Events as they come, ending with Finished. An empty batch marks `timeout` seconds of silence."""
        last_yield = time.monotonic()
        while True:
            version, before = self._feed.version, after
            batch, after, final = await self._read(after)
            if final:
                self.run = final
                yield [*batch, Finished(final)]
                return
            if batch or time.monotonic() - last_yield >= timeout:
                last_yield = time.monotonic()
                yield [*batch]
            if after == before or self._feed.is_mirrored_to(after):
                self._raise_if_stalled()
                poll = _POLL_SECONDS[self._store.dialect] if self._feed.live_after is None else timeout
                await self._feed.changed(version, min(poll, max(0.01, last_yield + timeout - time.monotonic())))

    async def events(self, after: int = 0) -> AsyncIterator[Event]:
        async for batch in self.batches(after):
            for event in batch:
                yield event

    async def wait(self) -> Run:
        feed = self._feed
        while not self.run.finished:
            version, live = feed.version, feed.live_after is not None
            self.run = feed.final or (self.run if live else await self._stored())
            if not self.run.finished:
                self._raise_if_stalled()
                await feed.changed(version, None if live else _POLL_SECONDS[self._store.dialect])
        return self.run

    async def result(self) -> TurnResult:
        run, feed = await self.wait(), self._feed
        if feed.final and feed.complete:
            return TurnResult(run, messages_in(feed.events), feed.speaker)
        speaker = await AGENTS.find(self._store, run.speaker_id or run.agent_id)
        return TurnResult(run, produced(await messages.of_run(self._store, run.id)), speaker.name if speaker else "")
