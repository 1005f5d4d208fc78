"""Accepts turns and keeps this node's share of them running."""

import asyncio
import contextvars
import logging
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import NotFound, Unavailable
from scrubjay.domain.log_context import current_run
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.engine.loop.turn import run_turn
from scrubjay.engine.parts import Parts
from scrubjay.engine.runs.approvals import ALL_RIGHTS, AnswerRights
from scrubjay.engine.runs.commit import Commit, Superseded
from scrubjay.engine.runs.feed import Feed, RunHandle
from scrubjay.engine.runs.inbox import Inbox, new_run
from scrubjay.engine.runs.queue import STOPPED, Finisher, Queue
from scrubjay.engine.runs.recovery import Sweeper
from scrubjay.engine.runs.writer import RunWriter
from scrubjay.store import agents, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

_PLAIN = TurnOptions()
_STOPPING = "This server is shutting down."


class Engine:
    def __init__(self, store: Store, parts: Parts) -> None:
        self.parts, self._store = parts, store
        self.queue = Queue(self._launch)
        self._inbox = Inbox(self.queue, parts.settings.queue_depth)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self._sweeper = Sweeper(store, self.queue, self._inbox, self._tasks, parts.settings.lease_seconds)
        self._upkeep: list[asyncio.Task[None]] = []
        self._stopped = False
        store.db.listen(STOPPED, self._on_stopped)

    @property
    def running(self) -> int:
        """How many turns this node is running."""
        return len(self._tasks)

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def on_finish(self, finisher: Finisher) -> None:
        """`finisher` runs inside the commit that ends any run. A failed run that is resumed ends more than once."""
        self.queue.finishers.append(finisher)

    async def start(self) -> None:
        """Begins to run turns, first those that were left unfinished."""
        await self._sweeper.renew()
        self.queue.open = True
        try:
            await self._sweeper.sweep()
        except Unavailable as error:
            log.warning("Unfinished runs must wait: %s", error)
        self._upkeep = [
            asyncio.create_task(self._sweeper.keep_sweeping()),
            asyncio.create_task(self._sweeper.keep_lease()),
        ]

    async def stop(self, patience: float) -> None:
        """Lets running turns end for up to `patience` seconds. What remains goes on at the next start, or elsewhere."""
        if self._stopped:
            return
        self.queue.open = False
        if self._tasks and patience:
            await asyncio.wait(self._tasks.values(), timeout=patience)
        self._stopped = True
        remaining = [*self._tasks.values(), *self._upkeep]
        for task in remaining:
            task.cancel()
        await asyncio.gather(*remaining, return_exceptions=True)
        for feed in list(self._feeds.values()):
            feed.report(_STOPPING)
        await self._sweeper.resign()

    async def submit(
        self,
        ctx: RunContext,
        messages: Sequence[Message],
        options: TurnOptions = _PLAIN,
        delivery: Delivery | None = None,
        key: str | None = None,
        *,
        fingerprint: str | None = None,
        resend: bool = False,
        rights: AnswerRights = ALL_RIGHTS,
    ) -> RunHandle:
        """Returns once the turn is on disk.

        A turn with the `key` of an earlier one joins that run. So does a `resend` with the `fingerprint` of a request
        whose reply was never delivered.
        """
        if self._stopped:
            raise Unavailable(_STOPPING)
        request = self.request_of(ctx)
        if not (messages and messages[0].role == "approval"):  # an answer keeps the paused run's delivery
            delivery = delivery or ctx.delivery
        run = new_run(request, messages, options, delivery, key, fingerprint)
        store = self._store.within(request.project)
        crash_point("before_accept")
        run = await store.write(lambda tx: self._inbox.accept(tx, run, ctx, resend=resend, rights=rights))
        crash_point("after_accept")
        return self.follow(store, run)

    @staticmethod
    def request_of(ctx: RunContext) -> ContextRequest:
        """The context's request, with its names resolved to ids."""
        return replace(
            ctx.request, agent=ctx.owner_id, conversation_id=ctx.conversation.id if ctx.conversation else None
        )

    async def enqueue(
        self,
        tx: Tx,
        request: ContextRequest,
        messages: Sequence[Message],
        options: TurnOptions = _PLAIN,
        delivery: Delivery | None = None,
        key: str | None = None,
    ) -> Run:
        """Accepts a turn inside the caller's commit. Its context is built when it starts."""
        tx = tx.within(request.project)
        agent_id = (await agents.resolve(tx, request.agent)).id
        own = None if request.session_key else default_conversation_id(agent_id)
        request = replace(request, agent=agent_id, conversation_id=request.conversation_id or own)
        return await self._inbox.accept(tx, new_run(request, messages, options, delivery, key))

    def follow(self, store: Store, run: Run) -> RunHandle:
        return RunHandle(store, run, Feed() if run.finished else self._feed(run.id))

    async def cancel(self, store: Store, run_id: str) -> Run:
        """Returns the run as it is afterwards. A finished one is left alone, unless it waits for approval."""
        return (await store.write(lambda tx: self.queue.cancel(tx, run_id)))[0]

    async def cancel_all(self, tx: Tx, conversation_id: str) -> list[Run]:
        """Cancels whatever runs, waits, or waits for approval in a conversation."""
        pending = (await CONVERSATIONS.lock(tx, conversation_id)).pending
        ids = [place.run_id for place in await runs.queue_of(tx, conversation_id)]
        return await self.queue.cancel(tx, *([pending.run_id] if pending else []), *ids)

    async def mark_delivered(self, store: Store, run: Run) -> None:
        """Notes that a reply is going out, so that an identical request is a new turn from now on."""

        async def mark(tx: Tx) -> None:
            conversation = await CONVERSATIONS.lock(tx, run.conversation_id)
            if (stored := await RUNS.get(tx, run.id)).finished:
                await Commit(tx, conversation, replace(stored, fingerprint=None)).save()

        if run.fingerprint:
            with suppress(NotFound):  # deleted meanwhile
                await store.write(mark)

    def _feed(self, run_id: str) -> Feed:
        if (feed := self._feeds.get(run_id)) is None or feed.final:
            feed = self._feeds[run_id] = Feed()
        return feed

    def _launch(self, run: Run, conversation: Conversation, ctx: RunContext | None) -> None:
        if self._stopped:
            return
        feed = self._feed(run.id)
        feed.open(run, whole=run.last_seq == 0)
        journal = RunWriter(self._store.within(run.request.project), self.queue, feed, run, conversation)
        # A context of its own: the run outlives the request or the commit that happened to start it.
        context = contextvars.Context()
        context.run(current_run.set, run)
        task = self._tasks[run.id] = asyncio.create_task(run_turn(self.parts, journal, ctx), context=context)
        task.add_done_callback(lambda _: self._ended(run.id, task, feed))

    def _ended(self, run_id: str, task: asyncio.Task[None], feed: Feed) -> None:
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Superseded):
            log.error("%s stopped unexpectedly and will be recovered", run_id, exc_info=error)
        if self._tasks.get(run_id) is task:
            del self._tasks[run_id]
            if feed.final is None:
                feed.detach()

    def _on_stopped(self, run_id: str) -> None:
        if task := self._tasks.get(run_id):
            task.cancel()
        elif feed := self._feeds.get(run_id):
            feed.wake()
