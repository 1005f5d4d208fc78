"""Looks for work that nobody is doing: a dead node's runs, stalled queues, and expired approvals."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress

from scrubjay.domain.errors import NotFound, ScrubjayError
from scrubjay.domain.messages import Decider
from scrubjay.domain.records import micros, now
from scrubjay.engine.runs import approvals
from scrubjay.engine.runs.finisher import Finisher
from scrubjay.engine.runs.inbox import Inbox, new_run
from scrubjay.engine.runs.queue import Queue
from scrubjay.store import nodes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)


class Sweeper:
    def __init__(
        self, store: Store, queue: Queue, inbox: Inbox, finisher: Finisher, running: Container[str], lease: float
    ) -> None:
        self._store, self._queue, self._inbox, self._running, self._lease = store, queue, inbox, running, lease
        self._finisher = finisher
        self._leased = store.dialect == "postgres"
        self._taskless: set[str] = set()
        self._renewed = time.monotonic()
        self._grace_until = 0.0

    async def keep_sweeping(self) -> None:
        await self._repeat(self.sweep, min(1.0, self._lease / 4))

    async def keep_lease(self) -> None:
        if self._leased:
            await self._repeat(self.renew, min(2.0, self._lease / 5))

    async def _repeat(self, job: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await job()
            except ScrubjayError as error:
                log.debug("Upkeep waits for the store: %s", error)
            except Exception:
                log.exception("Upkeep failed")

    async def renew(self) -> None:
        if self._leased:
            await self._store.write(lambda tx: nodes.renew_lease(tx, self._queue.node, self._lease))
            # If the database was away, every lease has run out. Other nodes get time to renew theirs.
            if time.monotonic() - self._renewed > self._lease / 2:
                self._grace_until = time.monotonic() + self._lease / 2
            self._renewed = time.monotonic()

    async def end_lease(self) -> None:
        if self._leased:
            with suppress(ScrubjayError):
                await self._store.write(lambda tx: nodes.end_lease(tx, self._queue.node))

    async def sweep(self) -> None:
        store, queue, clock = self._store, self._queue, time.monotonic()
        if not queue.open:
            return
        # A run of ours has no task if its commit landed unconfirmed. It counts as lost once two sweeps have seen it.
        taskless = [row for row in await nodes.held_by(store, queue.node) if row[2] not in self._running]
        lost = [row for row in taskless if row[2] in self._taskless]
        self._taskless = {row[2] for row in taskless} - {row[2] for row in lost}
        if not self._leased or (clock > self._grace_until and clock - self._renewed < self._lease / 2):
            lost += await nodes.orphans(store, queue.node)
        stalled, expired = await nodes.stalled_conversations(store), await nodes.expired_approvals(store, micros(now()))
        await asyncio.gather(
            *(self._do(self._finisher.take_over, *row) for row in lost),
            *(self._do(self._advance, *row) for row in stalled),
            *(self._do(self._expire, *row) for row in expired),
        )

    async def _do(self, work: Callable[..., Awaitable[None]], project: str, *ids: str) -> None:
        with suppress(NotFound):  # deleted meanwhile
            await self._store.within(project).write(lambda tx: work(tx, *ids))

    async def _advance(self, tx: Tx, conversation_id: str) -> None:
        await self._queue.advance(tx, await CONVERSATIONS.lock(tx, conversation_id))

    async def _expire(self, tx: Tx, conversation_id: str) -> None:
        pending = (await CONVERSATIONS.lock(tx, conversation_id)).pending
        if pending and pending.expires_at and pending.expires_at <= now():
            paused = await RUNS.get(tx, pending.run_id)
            reason = "Nobody answered before the request expired."
            answer = await approvals.decision(tx, pending.message_id, False, reason, Decider("timeout"))
            await self._inbox.accept(tx, new_run(paused.request, [answer], paused.options, paused.delivery, None))
