"""Accepts turns and keeps this node's share of them running."""

import asyncio
import contextvars
import logging
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.chats import NO_MOVE, ChatMove
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import NotFound, ScrubjayError, Unavailable
from scrubjay.domain.log_context import current_run
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.domain.settings import ServerSettings
from scrubjay.engine.chats.branches import branch_off, make_current
from scrubjay.engine.chats.rewind import rewind
from scrubjay.engine.loop.turn import AgentLoop
from scrubjay.engine.runs.approvals import ALL_RIGHTS, AnswerRights
from scrubjay.engine.runs.commit import Commit, Superseded
from scrubjay.engine.runs.feed import Feed
from scrubjay.engine.runs.finisher import STOPPED, Finisher, FinishHook
from scrubjay.engine.runs.handle import RunHandle
from scrubjay.engine.runs.inbox import DEFAULT_OPTIONS, Inbox, new_run
from scrubjay.engine.runs.queue import Queue, StartedRun
from scrubjay.engine.runs.recovery import Sweeper
from scrubjay.engine.runs.retention import keep_dropping
from scrubjay.engine.runs.writer import RunWriter
from scrubjay.memory.withdrawal import withdraw_deleted
from scrubjay.store import runs, turn_reads
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

_STOPPING = "This server is shutting down."


class Engine:
    def __init__(
        self,
        store: Store,
        settings: ServerSettings,
        queue: Queue,
        inbox: Inbox,
        loop: AgentLoop,
        finish_hooks: Sequence[FinishHook],
    ) -> None:
        self._store, self._queue, self.inbox, self._loop = store, queue, inbox, loop
        self._finisher, self._event_seconds = Finisher(queue, finish_hooks), settings.event_retention_seconds
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._sweeper = Sweeper(store, queue, inbox, self._finisher, self._tasks, settings.lease_seconds)
        self._background: list[asyncio.Task[None]] = []
        self._stopped = False
        store.db.listen(STOPPED, self._on_stopped)

    @property
    def running(self) -> int:
        """How many turns this node is running."""
        return len(self._tasks) + self._queue.started.qsize()

    @property
    def starts_runs(self) -> bool:
        """False before `start` and after `stop`, when accepted runs only wait."""
        return self._queue.open

    async def start(self) -> None:
        """Begins to run turns, first those that were left unfinished."""
        await self._sweeper.renew()
        self._background.append(asyncio.create_task(self._keep_launching()))
        self._queue.set_open(True)
        try:
            await self._sweeper.sweep()
        except Unavailable as error:
            log.warning("Unfinished runs must wait: %s", error)
        self._background += map(asyncio.create_task, (self._sweeper.keep_sweeping(), self._sweeper.keep_lease()))
        self._background.append(asyncio.create_task(keep_dropping(self._store, self._event_seconds)))

    async def stop(self, timeout: float) -> None:
        """Lets running turns end for up to `timeout` seconds. What remains goes on at the next start, or elsewhere."""
        if self._stopped:
            return
        self._queue.set_open(False)
        self._launch_waiting()
        if self._tasks and timeout:
            await asyncio.wait(self._tasks.values(), timeout=timeout)
        self._stopped = True
        remaining = [*self._tasks.values(), *self._background]
        for task in remaining:
            task.cancel()
        await asyncio.gather(*remaining, return_exceptions=True)
        for feed in list(self._queue.feeds.values()):
            feed.stall(_STOPPING)
        await self._sweeper.end_lease()

    async def submit(
        self,
        ctx: RunContext,
        messages: Sequence[Message],
        options: TurnOptions = DEFAULT_OPTIONS,
        delivery: Delivery | None = None,
        key: str | None = None,
        *,
        fingerprint: str | None = None,
        resend: bool = False,
        rights: AnswerRights = ALL_RIGHTS,
        move: ChatMove = NO_MOVE,
    ) -> RunHandle:
        """Returns once the turn is on disk.

        A turn with the `key` of an earlier one joins that run. So does a `resend` with the `fingerprint` of a request
        whose reply was never delivered. The `move` is made only if the turn is accepted.
        """
        if self._stopped:
            raise Unavailable(_STOPPING)
        request = self.request_of(ctx)
        if not (messages and messages[0].role == "approval"):  # an answer keeps the paused run's delivery
            delivery = delivery or ctx.delivery
        run = new_run(request, messages, options, delivery, key, fingerprint)
        store = self._store.within(request.project)
        refusal = await self._loop.budgets.refusal(store, ctx) if messages else None
        crash_point("before_accept")

        async def accept(tx: Tx) -> Run:
            if move.replaces:
                await self._finisher.cancel(tx, *move.replaces)
                await rewind(tx, move.replaces)
            placed = await branch_off(tx, run, move.branches_before) if move.branches_before else run
            built = None if move.branches_before else ctx  # a branch's context is built when its turn starts
            if move.session_key:
                await make_current(tx, placed.conversation_id, move.session_key)
            return await self.inbox.accept(tx, placed, built, resend=resend, rights=rights, refusal=refusal)

        accepted = await store.write(turn_reads.accepting(run, accept))
        crash_point("after_accept")
        handle = self.inbox.follow(store, accepted)
        if move.replaces:
            await withdraw_deleted(store, ctx.scope)
        return handle

    async def refusal(self, ctx: RunContext) -> ScrubjayError | None:
        """Why a budget allows no such turn, for a caller that enqueues it in a commit of its own."""
        return await self._loop.budgets.refusal(self._store.within(ctx.request.project), ctx)

    @staticmethod
    def request_of(ctx: RunContext) -> ContextRequest:
        """The context's request, with its names resolved to ids."""
        conversation_id = ctx.conversation.id if ctx.conversation else None
        return replace(ctx.request, agent=ctx.owner_id, conversation_id=conversation_id)

    async def cancel(self, store: Store, run_id: str) -> Run:
        """Returns the run as it is afterwards. A finished one is left alone, unless it waits for approval."""
        return (await store.write(lambda tx: self._finisher.cancel(tx, run_id)))[0]

    async def cancel_runs(self, tx: Tx, *run_ids: str) -> list[Run]:
        """Like `cancel`, in this order and inside the caller's commit."""
        return await self._finisher.cancel(tx, *run_ids)

    async def wait_for(self, run_ids: Sequence[str]) -> None:
        """Waits until those of the cancelled runs that this node held have stopped their tools."""
        if tasks := [task for id in run_ids if (task := self._tasks.get(id))]:
            await asyncio.wait(tasks, timeout=10)

    async def cancel_all(self, tx: Tx, conversation_id: str) -> list[Run]:
        """Cancels whatever runs, waits, or waits for approval in a conversation."""
        conversation = await CONVERSATIONS.lock(tx, conversation_id)
        return await self._finisher.cancel(tx, *await runs.unfinished_ids(tx, conversation))

    async def mark_delivered(self, store: Store, run: Run) -> None:
        """Notes that a reply is going out, so that an identical request is a new turn from now on."""

        async def mark(tx: Tx) -> None:
            conversation = await CONVERSATIONS.lock(tx, run.conversation_id)
            if (stored := await RUNS.get(tx, run.id)).finished:
                await Commit(tx, conversation, replace(stored, fingerprint=None)).save()

        if run.fingerprint:
            with suppress(NotFound):  # deleted meanwhile
                await store.write(mark)

    async def _keep_launching(self) -> None:
        while True:
            self._launch(await self._queue.started.get())

    def _launch_waiting(self) -> None:
        while not self._queue.started.empty():
            self._launch(self._queue.started.get_nowait())

    def _launch(self, started: StartedRun) -> None:
        if self._stopped:
            return
        run, conversation, ctx, feed = started
        store = self._store.within(run.request.project)
        writer = RunWriter(store, self._queue, self._finisher, feed, run, conversation)
        # Fresh variables, because the run outlives the request or the commit that happened to start it.
        variables = contextvars.Context()
        variables.run(current_run.set, run)
        task = self._tasks[run.id] = asyncio.create_task(self._loop.run(writer, ctx), context=variables)
        task.add_done_callback(lambda _: self._ended(run.id, task, feed))

    def _ended(self, run_id: str, task: asyncio.Task[None], feed: Feed) -> None:
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Superseded):
            log.error("%s stopped unexpectedly and will be recovered", run_id, exc_info=error)
        if self._tasks.get(run_id) is task:
            del self._tasks[run_id]
            if feed.final is None:
                feed.detach()

    def _on_stopped(self, run_id: str) -> None:
        self._launch_waiting()  # a run can be cancelled before its task exists
        if task := self._tasks.get(run_id):
            task.cancel()
        elif feed := self._queue.feeds.get(run_id):
            feed.wake()
