"""Work that is of no use once its caller has gone."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from scrubjay.api.sse import disconnection

T = TypeVar("T")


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
