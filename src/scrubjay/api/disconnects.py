"""Notices that a client has closed its connection, and stops the work that it was waiting for."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

T = TypeVar("T")
OnLeave = Callable[[], Awaitable[None]]  # called as soon as a client has gone without its reply


async def disconnection(receive: Receive, on_leave: OnLeave | None = None) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    if on_leave:
        await asyncio.shield(on_leave())


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Cancels the work when the client leaves. The request's body can't be read afterwards."""
    working, left = asyncio.create_task(work), asyncio.create_task(disconnection(request.receive))
    try:
        await asyncio.wait([working, left], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        left.cancel()
