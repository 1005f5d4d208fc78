"""Keeps long work from holding the event loop."""

import asyncio
import time
from importlib import import_module

_SLICE_SECONDS = 0.005
_IDLE_PASS_SECONDS = 0.0001

_imported: set[str] = set()  # `sys.modules` also lists a module that a thread is still importing


class Pace:
    """Await it between short steps of work. It costs nothing until they add up to a few milliseconds."""

    def __init__(self) -> None:
        self._due = time.perf_counter() + _SLICE_SECONDS

    async def __call__(self) -> None:
        if (began := time.perf_counter()) < self._due:
            return
        # A request takes many passes of the loop, so they go on while they find work.
        until = began + _SLICE_SECONDS
        while began < until:
            await asyncio.sleep(0)
            before, began = began, time.perf_counter()
            if began - before < _IDLE_PASS_SECONDS:
                break
        self._due = began + _SLICE_SECONDS


async def import_in_thread(module: str) -> None:
    """Call it before the `import` statement for a module that is slow to load."""
    if module not in _imported:
        await asyncio.to_thread(import_module, module)
        _imported.add(module)
