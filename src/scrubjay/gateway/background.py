"""A background task that sleeps until it next has work to do."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from scrubjay.domain.errors import Unavailable

Clock = Callable[[], datetime]

log = logging.getLogger(__name__)

# Bounded, because a notification can be lost and the wall clock can jump.
MAX_SLEEP = 15.0
SLEEP_AFTER_FAILURE = 2.0


async def cancel_tasks(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    running = [task for task in tasks if task]
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)


class BackgroundLoop:
    """Calls `step` at the time that it last returned, and whenever it is woken."""

    def __init__(self, name: str, step: Callable[[], Awaitable[datetime | None]], clock: Clock) -> None:
        self._name, self._step, self._clock = name, step, clock
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def wake(self, _notice: object = None) -> None:
        self._woken.set()

    def start(self) -> None:
        self._task = asyncio.create_task(self._run(), name=self._name)

    async def close(self) -> None:
        await cancel_tasks([self._task])

    async def _run(self) -> None:
        while True:
            self._woken.clear()
            try:
                due = await self._step()
                pause = (due - self._clock()).total_seconds() if due else MAX_SLEEP
            except Exception as error:
                log.error("The %s has to wait: %s", self._name, error, exc_info=not isinstance(error, Unavailable))
                await asyncio.sleep(SLEEP_AFTER_FAILURE)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(min(max(pause, 0.001), MAX_SLEEP)):
                    await self._woken.wait()
