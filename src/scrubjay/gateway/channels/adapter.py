"""The interface between the gateway and a chat platform."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Literal, Protocol

from scrubjay.domain.records import Value
from scrubjay.gateway.background import cancel_tasks
from scrubjay.gateway.channels.bookmark import Bookmark

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, repr=False)
class Account:
    """What an adapter is made from."""

    token: str
    app_token: str
    base_url: str | None
    bookmark: Bookmark


class Inbound(Value, frozen=True, kw_only=True):
    """A person's message."""

    id: str  # the same each time the platform sends it
    chat_id: str  # where a reply goes
    thread: str | None = None
    kind: Literal["direct", "group", "channel"]
    sender_id: str
    sender_name: str = ""
    text: str
    attachments: tuple[str, ...] = ()  # what came with it, by name or kind
    mentioned: bool = False  # it names the bot, or answers one of its messages
    guild_id: str | None = None
    roles: tuple[str, ...] = ()
    team_id: str | None = None

    @property
    def peer(self) -> str:
        return self.sender_id if self.kind == "direct" else self.chat_id


# refused: another try would fail too. unreachable and limited: nothing was posted, so trying again is safe.
# failed and timeout: it may have been posted.
SendFailure = Literal["refused", "unreachable", "limited", "failed", "timeout"]


class SendError(Exception):
    """Its text is shown and logged, so it holds no token."""

    def __init__(
        self, kind: SendFailure, message: str, retry_after: float | None = None, status: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind: SendFailure = kind
        self.retry_after, self.status = retry_after, status


Receive = Callable[[Inbound], Awaitable[None]]


class Adapter(Protocol):
    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        """Hands over messages, in order, until it is cancelled or raises. `connected` gets the bot's name.

        `receive` returns once the message is on disk. Only then may the platform be told that it arrived.
        """

    async def send(self, chat_id: str, thread: str | None, text: str, key: str) -> None:
        """Posts one chunk, or raises SendError. `key` is the same on a retry. Works without `listen`."""

    def typing(self, message: Inbound) -> AbstractAsyncContextManager[None]:
        """Shows that an answer to `message` is being written."""

    async def close(self) -> None: ...


def failure_for(status: int) -> SendFailure:
    return "limited" if status == 429 else "failed" if status >= 500 or status == 408 else "refused"


def parse_retry_after(value: object) -> float | None:
    """A platform's Retry-After value in seconds, if it is a usable number."""
    try:
        wait = float(str(value))
    except ValueError:
        return None
    return wait if 0 <= wait <= 86_400 else None


def network_error(who: str, error: Exception) -> SendError:
    """Leaves out the error's own text, which may hold the URL and so a token."""
    import aiohttp

    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return SendError("unreachable", f"{who} can't be reached.")
    if isinstance(error, TimeoutError):
        return SendError("timeout", f"{who} did not answer in time.")
    return SendError("failed", f"The connection to {who} failed ({type(error).__name__}).")


@asynccontextmanager
async def repeating(signal: Callable[[], Awaitable[object]], every: float) -> AsyncIterator[None]:
    """Repeats a typing indicator, which the platform would otherwise let expire."""

    async def repeat() -> None:
        try:
            while True:
                await signal()
                await asyncio.sleep(every)
        except Exception as error:
            log.debug("No typing indicator: %s", error)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        await cancel_tasks([task])
