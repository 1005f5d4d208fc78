"""Waiting for a condition, in place of a fixed sleep."""

import asyncio
import inspect
import time


def wait_for(condition, timeout=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s: {inspect.getsource(condition)}"
        time.sleep(0.02)
    return value


async def until(condition, timeout=60):
    """The same in an async test. `condition` may be async too."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"still not true after {timeout} s: {inspect.getsource(condition)}"
        await asyncio.sleep(0.02)
