"""Wires up search and files, and does their background work while turns leave room for it."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import NotFound, ScrubjayError, Unavailable
from scrubjay.domain.files import ViewLimits, view_limits
from scrubjay.domain.scopes import Scope
from scrubjay.memory.files import directories
from scrubjay.memory.files.uploads import Upload
from scrubjay.memory.search import indexer
from scrubjay.memory.search.embedders import Embedders
from scrubjay.memory.search.engine import Search
from scrubjay.memory.search.settings import SearchSettings
from scrubjay.memory.search.vector_search import VectorSearch
from scrubjay.models.catalog import Models
from scrubjay.store import files as file_store
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.sql import Store

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
_STARVED_SECONDS = 30.0  # a server with many users is never idle, so after this long embedding goes on, slowly
# With few cores even a low-priority process slows turns, so beside them it pauses this many times as long as it works.
_EMBED_PAUSE_FACTOR = 9 if (os.cpu_count() or 1) <= 4 else 0
# Indexing holds the event loop. Back to back, its batches would delay a request at each of its awaits.
_INDEX_PAUSE_FACTOR = 3
_LULL_SECONDS = 0.25  # a shorter gap between two turns is no time to start anything
_SCOPES_AT_ONCE = 8
_UNKNOWN_WINDOW = 32_768


class Memory:
    def __init__(self, store: Store, models: Models, settings: SearchSettings) -> None:
        self._store, self._models, self.settings = store, models, settings
        self.vector_search = VectorSearch(store, Embedders(models, settings))
        self.search = Search(self.vector_search)
        self._turns_running: Callable[[], bool] = lambda: False
        self._turn_ended_at = -math.inf
        self._starved_at = time.monotonic() + _STARVED_SECONDS
        self._stale = True  # whether the index may hold terms that an upgrade has outdated
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self, busy: Callable[[], bool]) -> None:
        """`busy` says whether turns are running."""
        self._turns_running = busy
        await self.vector_search.start()
        uploaded = asyncio.Event()
        self._store.db.listen("uploads", lambda _: uploaded.set())
        self._store.db.listen("forgotten", lambda _: self.vector_search.drop_copies())
        self._tasks = [
            asyncio.create_task(self._repeat(self._update_index, asyncio.Event())),
            asyncio.create_task(self._repeat(self._read_upload, uploaded)),
        ]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.vector_search.close()

    def view_limits(self, agent: Agent) -> ViewLimits:
        window = agent.context_window
        if window is None and agent.model:
            with suppress(ScrubjayError):
                window = self._models.info(agent.model).context_window
        return view_limits(agent, window or _UNKNOWN_WINDOW)

    async def directories(self, store: Store, scope: Scope, agent: Agent, window: int | None = None) -> str:
        """For the system message. Empty, after one query, for an agent with no folders.

        `window` is that of the turn's model, which may be smaller than the one that the files were opened for.
        """
        if not (folders := await file_store.folders_of(store, agent.id)):
            return ""
        limits = self.view_limits(agent)
        if window:
            limits = view_limits(replace(agent, max_files_open=limits.files), window)
        return await directories.render(store, scope, agent.id, folders, limits)

    def note_turn_end(self) -> None:
        self._turn_ended_at = time.monotonic()

    def _busy(self) -> bool:
        return self._turns_running() or time.monotonic() - self._turn_ended_at < _LULL_SECONDS

    async def _repeat(self, step: Callable[[], Awaitable[bool]], wake: asyncio.Event) -> None:
        """`step` says whether there may be more to do at once."""
        more = False
        while True:
            if not more:
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK_SECONDS):
                        await wake.wait()
            wake.clear()
            more = False
            try:
                more = await step()
            except Unavailable:
                pass  # whoever needs the store reports that
            except Exception:
                log.exception("Background work on memory failed and will be tried again")
            await asyncio.sleep(0)

    async def _update_index(self) -> bool:
        """While turns run, this does one batch a tick. A query indexes whatever it still needs."""
        owners = (await partition_store.backlog_owners(self._store, indexer.BATCH))[:_SCOPES_AT_ONCE]
        each = indexer.BATCH // max(len(owners), 1)
        began = time.thread_time()
        await asyncio.gather(*(indexer.index_waiting(self._store.within(project), id, each) for project, id in owners))
        self._stale = self._stale and await indexer.reindex_some(self._store)
        if (owners or self._stale) and not self._busy():
            await asyncio.sleep(min((time.thread_time() - began) * _INDEX_PAUSE_FACTOR, TICK_SECONDS))
        quiet = not owners and not self._busy()
        started = time.monotonic()
        embedded = (quiet or started > self._starved_at) and await self.vector_search.embed_some()
        ended = time.monotonic()
        if quiet:
            self._starved_at = ended + _STARVED_SECONDS
        elif embedded:
            self._starved_at = ended + min((ended - started) * _EMBED_PAUSE_FACTOR, _STARVED_SECONDS)
        return (bool(owners) or self._stale or embedded) and not self._busy()

    async def _read_upload(self) -> bool:
        if (found := await file_store.next_upload(self._store)) is None:
            return False
        project, file_id = found
        upload = Upload(self._store.within(project), file_id, self.view_limits, self.settings.max_upload_mb)
        with suppress(NotFound):
            await upload.process(lambda: asyncio.sleep(0.05 if self._busy() else 0))
        return True
