"""Finishes the imports that a crash has left: those that were published are kept, and the others taken back."""

import asyncio
import logging
from collections.abc import Sequence

from scrubjay.domain.errors import Unavailable
from scrubjay.store import staging
from scrubjay.store.pacing import Lengthy
from scrubjay.store.sql import Store

log = logging.getLogger(__name__)


async def finish_import(store: Store, id: str) -> None:
    while not await store.write(Lengthy(lambda tx: staging.finish_batch(tx, id))):
        pass


class ImportSweeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Call it before any import begins. A SQLite store has no other node, so no lease needs to run out."""
        left = await staging.unattended(self._store, leased_too=self._store.dialect == "sqlite")
        self._task = asyncio.create_task(self._sweep(left))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _sweep(self, left: Sequence[str]) -> None:
        while True:
            try:
                for id in left or await staging.unattended(self._store):
                    await finish_import(self._store, id)
                    await self._store.db.wipe()
            except Unavailable:
                pass  # whoever needs the store reports that
            except Exception:
                log.exception("An interrupted import could not be cleared away, and will be tried again")
            left = ()
            await asyncio.sleep(staging.LEASE_SECONDS)
