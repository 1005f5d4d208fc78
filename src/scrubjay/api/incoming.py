"""A request as routes see it: its body has a limit, and its headers are quick to look up."""

from functools import cached_property
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from scrubjay.domain.errors import TooLarge


class _Headers(Headers):
    """Starlette's own walks the list for each lookup and raises for each miss, and a send makes a dozen."""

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


class Incoming(Request):
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._limited = _Body(receive)
        super().__init__(scope, self._limited.receive)

    @cached_property
    def headers(self) -> Headers:
        return _Headers(self.scope)

    def allow_body(self, limit: int) -> None:
        """A longer one is refused as soon as that is known."""
        self._limited.limit = limit
        self._limited.check(int(self.headers.get("content-length", 0)))
