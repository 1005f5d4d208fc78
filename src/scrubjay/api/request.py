"""Reading a request's headers, and its body within a size limit."""

import asyncio
import codecs
from collections.abc import Collection
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from scrubjay.domain.errors import Malformed, TooLarge
from scrubjay.domain.large_json import WINDOW, Path, parse_in_pieces
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json

_LARGE_BYTES, _MANY_VALUES = 1 << 20, 20_000


class _Headers(Headers):
    """Looks headers up in a dict. Starlette raises an exception for each absent one, and a send asks for a dozen."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope=scope)
        self._first: dict[bytes, bytes] = dict(reversed(scope["headers"]))

    def get(self, key: str, default: Any = None) -> Any:
        found = self._first.get(key.lower().encode("latin-1"))
        return default if found is None else found.decode("latin-1")


class _Body:
    def __init__(self, receive: Receive) -> None:
        self._receive, self._received, self.limit = receive, 0, 0

    async def receive(self) -> Message:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        self.check(self._received)
        return message

    def check(self, size: int) -> None:
        if size > self.limit:
            raise TooLarge(f"The request's body is larger than the limit of {self.limit:,} bytes.")


class LimitedRequest(Request):
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._limited = _Body(receive)
        super().__init__(scope, self._limited.receive)
        self._headers = _Headers(scope)

    def allow_body(self, limit: int) -> None:
        """Sets the limit. A longer body is refused as soon as its length is known."""
        self._limited.limit = limit
        self._limited.check(int(self.headers.get("content-length", 0)))


def _parse_large(raw: bytes, unparsed: Collection[Path]) -> Any:
    """A few long strings, as of images, are quicker to parse in one go."""
    starts = range(0, len(raw), WINDOW)
    if not unparsed and sum(raw.count(b",", start, start + WINDOW) for start in starts) < _MANY_VALUES:
        return parse_json(raw) if raw.strip() else None
    try:
        return parse_in_pieces(codecs.iterdecode((raw[at : at + WINDOW] for at in starts), "utf-8-sig"), unparsed)
    except UnicodeDecodeError as error:
        raise Malformed(f"Not valid JSON: {error}") from error


async def json_body(request: Request) -> Any:
    """Parsed once, however often it is asked for. None if it is empty."""
    if "json" not in request.scope:
        raw = await request.body()
        if len(raw) > _LARGE_BYTES:
            unparsed = request.scope["route"].unparsed if "route" in request.scope else ()
            request.scope["json"] = await asyncio.to_thread(_parse_large, raw, unparsed)
        else:
            request.scope["json"] = parse_json(raw) if raw.strip() else None
    return request.scope["json"]


async def json_fields(request: Request) -> Json:
    """The fields that the body sets. Empty unless it is a JSON object."""
    body = await json_body(request)
    return {name: value for name, value in body.items() if value is not None} if isinstance(body, dict) else {}
