"""Commits a running turn's changes and shows them to its followers. Fails if another node has taken the run over."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import datetime

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import NotFound, Unavailable
from scrubjay.domain.events import DeltaEvent, messages_in
from scrubjay.domain.prompts import Delta
from scrubjay.domain.records import new_id, now
from scrubjay.domain.runs import Run, RunError, StopReason
from scrubjay.domain.spending import Charge, Payer, payer_of
from scrubjay.engine.runs.commit import Commit, ForgottenSinceCommit, Superseded
from scrubjay.engine.runs.feed import Feed
from scrubjay.engine.runs.finisher import Finisher
from scrubjay.engine.runs.queue import Queue
from scrubjay.store import runs, spending, turn_reads
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)


class RunWriter:
    """`run` and `conversation` are as they were last committed."""

    def __init__(
        self, store: Store, queue: Queue, finisher: Finisher, feed: Feed, run: Run, conversation: Conversation
    ) -> None:
        self.store, self.finisher, self.run, self.conversation = store, finisher, run, conversation
        self._queue, self._feed = queue, feed
        self.deltas: list[DeltaEvent] = []  # streamed, and not yet stored
        self.charges: list[Charge] = []  # model calls that are not yet in the ledger

    @property
    def payer(self) -> Payer:
        return payer_of(self.run.request, self.run.agent_id, self.conversation.speaker_id)

    async def commit(self, name: str, work: Callable[[Commit], Awaitable[None]], *, redo: bool = True) -> None:
        """Runs `work` atomically, and retries while the store is unavailable. `name` names the crash points around it.

        If something was forgotten since the last commit, this raises ForgottenSinceCommit and skips `work`. Without
        `redo`, `work` runs all the same, and must leave out `commit.forgotten`.
        """

        charges = list(self.charges)

        async def fenced(tx: Tx) -> Commit:
            try:
                conversation = await CONVERSATIONS.lock(tx, self.conversation.id)
            except NotFound:
                raise Superseded from None
            outdated = conversation.forgotten is not None
            run = await RUNS.find(tx, self.run.id) if outdated else self.run  # forgetting may have rewritten it
            if run is None or run.epoch != self.run.epoch:
                raise Superseded
            commit = Commit(tx, conversation, run, self.deltas)
            commit.change_run(idle_recoveries=0)
            if outdated:
                commit.change_conversation(forgotten=None)
                self._feed.invalidate()
            if charges:
                spending.record(tx, self.payer, charges)
            if not (outdated and redo):
                await work(commit)
            if not commit.run.finished:
                await commit.save()
            elif await runs.has_others(tx, commit.run):
                await self._queue.advance(tx, commit.conversation)
            return commit

        crash_point(f"before_{name}")
        commit = await self._persist(turn_reads.committing(self.run, fenced))
        crash_point(f"after_{name}")
        del self.charges[: len(charges)]
        self.run, self.conversation, self.deltas = commit.run, commit.conversation, []
        # Commit first: a client must never see a message that a restart would take back.
        self._feed.publish_commit(commit.run, commit.message_events)
        if commit.forgotten is not None:
            self._feed.open(commit.run, complete=False)  # a replay must come from the store too
            if redo:
                raise ForgottenSinceCommit

    async def _persist(self, work: Callable[[Tx], Awaitable[Commit]]) -> Commit:
        # Trying again is safe: if a commit landed without our hearing of it, the run's epoch has moved on.
        pause = 0.1
        while True:
            try:
                return await self.store.write(work)
            except Unavailable as error:
                await self.wait_for_store(error, pause)
                pause = min(pause * 2, 2)

    def set_speaker(self, name: str) -> None:
        self._feed.set_speaker(name)

    def publish(self, delta: DeltaEvent) -> None:
        """Shows followers a delta now. The next commit stores it."""
        self.deltas.append(delta)
        self._feed.publish(delta)

    async def wait_for_store(self, error: Unavailable, pause: float) -> None:
        if not self._feed.stall_reason:
            log.warning("%s is waiting for the store: %s", self.run.id, error)
        self._feed.stall(str(error))
        await asyncio.sleep(pause)

    async def finish(self, commit: Commit, reason: StopReason, error: RunError | None = None) -> None:
        feed = self._feed
        if feed.callers:  # the reply is about to be delivered, so an identical request will be a new one
            commit.change_run(fingerprint=None)
        await self.finisher.finish(commit, reason, error, messages_in(feed.events) if feed.complete else None)


class DeltaPublisher:
    """Passes one model call's deltas to the run's followers as they arrive."""

    def __init__(self, writer: RunWriter, step_id: str, agent_id: str, name: str | None, kinds: set[str]) -> None:
        self.message_id = new_id("message")
        self.streamed: set[str] = set()  # the aspects that followers have seen as deltas
        self.first_at: int | None = None
        self.began_at: datetime | None = None  # the date that followers have seen on the message
        self._writer, self._author, self._kinds = writer, (step_id, agent_id, name), kinds

    def withdraw(self, kind: str) -> None:
        """Its deltas don't add up to the final text, so followers will be sent that whole."""
        self.streamed.discard(kind)

    def __call__(self, delta: Delta) -> None:
        self.first_at = self.first_at or time.time_ns()
        if delta.kind == "restart":
            self.message_id, self.streamed, self.began_at = new_id("message"), set(), None
        elif (kind := "speech" if delta.kind == "text" and delta.call_id else delta.kind) in self._kinds:
            writer = self._writer
            seq = (writer.deltas[-1].seq if writer.deltas else writer.run.last_seq) + 1
            began_at = self.began_at = self.began_at or now()
            self.streamed.add("calls" if kind == "call" else kind)
            writer.publish(DeltaEvent(seq, self.message_id, *self._author, delta, began_at))
