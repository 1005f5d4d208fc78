"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from scrubjay.api.disconnects import OnLeave, disconnection

T = TypeVar("T")

MEDIA_TYPE = "text/event-stream"
PING = b": ping\n\n"
DONE = b"data: [DONE]\n\n"


_encode = msgspec.json.Encoder().encode


def frames(items: Iterable[object], event: bytes = b"") -> bytes:
    start = b"event: " + event + b"\ndata: " if event else b"data: "
    return b"".join([start + _encode(item) + b"\n\n" for item in items])


class EventStream(Response, Generic[T]):
    """Sends the chunks as they come, until they end or the client leaves. T is the type of an event's data."""

    def __init__(self, chunks: AsyncGenerator[bytes, None], on_leave: OnLeave | None = None) -> None:
        self._on_leave = on_leave
        self._chunks, self.status_code, self.background = chunks, 200, None
        self._rewrite: Callable[[bytes], bytes] = bytes
        self.raw_headers = [
            (b"content-type", b"text/event-stream; charset=utf-8"),
            (b"cache-control", b"no-cache"),
            (b"x-accel-buffering", b"no"),
        ]

    def rewrite_chunks(self, rewrite: Callable[[bytes], bytes]) -> None:
        self._rewrite = rewrite

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        left = asyncio.create_task(disconnection(receive, self._on_leave))
        try:
            async with aclosing(self._chunks) as chunks:
                async for chunk in chunks:
                    if left.done():
                        return
                    if chunk:
                        await send({"type": "http.response.body", "body": self._rewrite(chunk), "more_body": True})
            await send({"type": "http.response.body", "body": b""})
        finally:
            left.cancel()
