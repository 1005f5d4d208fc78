"""A request as routes see it: its body has a limit."""

from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from scrubjay.domain.errors import TooLarge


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

    def allow_body(self, limit: int) -> None:
        """A longer one is refused as soon as that is known."""
        self._limited.limit = limit
        self._limited.check(int(self.headers.get("content-length", 0)))
