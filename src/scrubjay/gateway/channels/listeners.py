"""Listens to each channel on exactly one node: the one that holds its lease."""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Run
from scrubjay.gateway.background import BackgroundLoop, Clock, cancel_tasks
from scrubjay.gateway.channels.adapter import Adapter, Inbound, SendError
from scrubjay.gateway.channels.draft_writer import DraftWriter
from scrubjay.gateway.channels.handler import MessageHandler
from scrubjay.gateway.channels.pool import AdapterPool
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.store import channels
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)
RENEWAL = timedelta(seconds=10)
MAX_RECONNECT_WAIT = 60
MAX_TYPING_SECONDS = 600  # a turn can wait for an approval much longer than it runs


class Listeners:
    def __init__(
        self,
        store: Store,
        settings: CurrentSettings,
        handler: MessageHandler,
        drafts: DraftWriter,
        pool: AdapterPool,
        clock: Clock,
    ) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._handler, self._drafts, self._pool = handler, drafts, pool
        self._node = new_id("node")
        self._listening: dict[str, asyncio.Task[None]] = {}
        self._following: set[asyncio.Task[None]] = set()
        self._states: dict[str, tuple[str, str | None]] = {}
        self._announced = dict(self._states)
        self._leased: list[str] = []
        self._stepping, self._closed = asyncio.Lock(), False
        self._held_until: datetime | None = None
        self.loop = BackgroundLoop("channel keeper", self._step, self._clock)
        self._store.db.listen(channels.TOPIC, self.loop.wake)

    def start(self) -> None:
        self._warn_of_missing_tokens()
        self.loop.start()

    async def configure(self) -> None:
        """On return, no channel shows the state of an account that it had before."""
        self._warn_of_missing_tokens()
        with suppress(ScrubjayError):  # the loop tries again
            await self._step()
        self.loop.wake()

    def _warn_of_missing_tokens(self) -> None:
        settings = self._settings()
        for name in settings.channels:
            if problem := settings.missing_token(name):
                log.warning("Channel %s is off. %s", name, problem)

    async def close(self) -> None:
        self._closed = True
        await self.loop.close()
        await cancel_tasks([*self._listening.values(), *self._following])
        if self._held_until:
            self._held_until = None
            try:
                await self._store.write(lambda tx: channels.release_leases(tx, self._node))
            except ScrubjayError as error:
                log.warning("The channels' leases are left to run out: %s", error)

    async def _step(self) -> datetime | None:
        async with self._stepping:
            return None if self._closed else await self._renew()

    async def _renew(self) -> datetime | None:
        now = self._clock()
        for name in self._pool.outdated():
            await self._stop(name)
            await self._pool.discard(name)
        if not (self._leased or self._settings().usable_channels):
            return None
        stored = dict(self._states)
        try:
            held = await self._store.write(partial(self._hold_leases, now))
        except ScrubjayError:
            if self._held_until and self._clock() >= self._held_until:
                await self._listen_to([])
            raise
        self._leased, self._held_until = held, now + LEASE
        if stored != self._announced:
            self._announced = stored
            self._store.db.changes.announce("channels")
        await self._listen_to(held)
        return now + RENEWAL

    async def _hold_leases(self, now: datetime, tx: Tx) -> list[str]:
        usable, node, until = self._settings().usable_channels, self._node, now + LEASE
        for name in set(self._leased) - set(usable):  # so that a node which still has the channel can take it
            await channels.hold_lease(tx, name, node, now, now, *self._state(name))
        return [name for name in usable if await channels.hold_lease(tx, name, node, now, until, *self._state(name))]

    def _state(self, name: str) -> tuple[str, str | None]:
        return self._states.get(name, ("connecting", None))

    async def _listen_to(self, names: list[str]) -> None:
        for name in set(self._listening) - set(names):
            await self._stop(name)
        for name in set(names) - set(self._listening):
            self._listening[name] = asyncio.create_task(self._listen(name), name=f"channel {name}")

    async def _stop(self, name: str) -> None:
        await cancel_tasks([self._listening.pop(name, None)])
        self._states.pop(name, None)

    def _report(self, name: str, state: str, detail: str | None) -> None:
        if self._state(name) != (state, detail):
            log.log(logging.WARNING if state == "error" else logging.INFO, "Channel %s: %s, %s", name, state, detail)
            self._states[name] = state, detail
            self.loop.wake()

    async def _listen(self, name: str) -> None:
        loop, wait = asyncio.get_running_loop(), 0.25
        while True:
            began, retry_after = loop.time(), None
            try:
                adapter = await self._pool.adapter(name)
                await adapter.listen(partial(self._receive, name, adapter), partial(self._report, name, "connected"))
            except (SendError, ScrubjayError) as error:
                self._report(name, "error", str(error))
                retry_after = error.retry_after if isinstance(error, SendError) else None
            except Exception as error:
                log.exception("Channel %s failed", name)
                self._report(name, "error", f"Internal error ({type(error).__name__}). The log has the cause.")
            wait = 0.5 if loop.time() - began > MAX_RECONNECT_WAIT else min(2 * wait, MAX_RECONNECT_WAIT)
            await asyncio.sleep(retry_after or wait)

    async def _receive(self, name: str, adapter: Adapter, message: Inbound) -> None:
        if name not in self._settings().channels:
            raise SendError("refused", "The channel is no longer configured.")
        if run := await self._handler.receive(name, message, self._clock()):
            task = asyncio.create_task(self._show_progress(adapter, message, run))
            self._following.add(task)
            task.add_done_callback(self._following.discard)

    async def _show_progress(self, adapter: Adapter, message: Inbound, run: Run) -> None:
        async with adapter.typing(message):
            with suppress(ScrubjayError, TimeoutError):
                await asyncio.wait_for(self._drafts.follow(run), MAX_TYPING_SECONDS)
