"""The interface between the gateway and a chat platform."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Literal, Protocol

from scrubjay.domain.deliveries import Button
from scrubjay.domain.records import Value
from scrubjay.gateway.background import cancel_tasks
from scrubjay.gateway.channels.bookmark import Bookmark
from scrubjay.gateway.channels.markup.tree import Node

log = logging.getLogger(__name__)


class Admits(Protocol):
    async def __call__(self, sender_id: str, group_id: str | None, *, to_pair: bool = False) -> bool:
        """Whether the person may write in the group, or else directly. `to_pair` counts one who may ask to pair."""


@dataclass(frozen=True, slots=True, repr=False)
class Account:
    """What an adapter is made from."""

    token: str
    app_token: str
    base_url: str | None
    bookmark: Bookmark
    admits: Admits  # for a platform on which the bot chooses the chats that it joins


FileKind = Literal["image", "document", "voice", "audio", "video", "sticker"]


class DownloadError(Exception):
    """Its text is a sentence for the person who sent the file."""


class FileTooLarge(DownloadError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"It is larger than {max_bytes / 2**20:.3g} MB.")


class InboundFile(Value, frozen=True, kw_only=True):
    name: str
    media_type: str  # as the sender claims; "" if unknown
    size: int | None = None
    kind: FileKind = "document"
    download: Callable[[int], Awaitable[bytes]]  # takes the most bytes to accept; raises only DownloadError


class Quote(Value, frozen=True, kw_only=True):
    """Words that are not the sender's own: a message that they answer or forward, or the start of a thread."""

    text: str = ""
    author: str = ""  # a name, or a forward's origin; "" if the platform hides it
    author_id: str | None = None
    message_id: str | None = None
    from_bot: bool = False  # this bot wrote it
    partial: bool = False  # the sender picked this part of a longer message
    files: tuple[InboundFile, ...] = ()


class Press(Value, frozen=True, kw_only=True):
    """A press of one of the bot's buttons."""

    value: str
    message_id: str  # of the message that has the button
    remove_buttons: Callable[[], Awaitable[None]]  # never raises


class Inbound(Value, frozen=True, kw_only=True):
    """A person's message, or something else that they did in a chat."""

    id: str  # the same each time the platform sends it
    chat_id: str  # where a reply goes
    thread: str | None = None
    kind: Literal["direct", "group", "channel"]
    sender_id: str
    sender_name: str = ""
    anonymous: Literal["admin", "channel"] | None = None  # sent in the name of this group, or of a channel
    message_id: str = ""  # the platform's own, within the chat
    text: str  # the sender's own words, with links and mentions written out
    files: tuple[InboundFile, ...] = ()
    notes: tuple[str, ...] = ()  # what else the chat shows, such as "Location: 52.5, 13.4"
    reply_to: Quote | None = None
    forwarded: tuple[Quote, ...] = ()
    thread_start: Callable[[], Awaitable[Quote | None]] | None = None  # may ask the platform; never raises
    edits: str | None = None  # the `message_id` of the message that now reads like this
    press: Press | None = None  # `text` is then the button's value
    moved_to: str | None = None  # this is no message: the chat has a new id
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
        self,
        kind: SendFailure,
        message: str,
        retry_after: float | None = None,
        status: int | None = None,
        moved_to: str | None = None,  # the chat's new id
    ) -> None:
        super().__init__(message)
        self.kind: SendFailure = kind
        self.retry_after, self.status, self.moved_to = retry_after, status, moved_to


@dataclass(frozen=True, slots=True, repr=False)
class OutboundFile:
    name: str
    media_type: str
    data: bytes


Receive = Callable[[Inbound], Awaitable[None]]


class Adapter(Protocol):
    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        """Hands over each chat's messages in order until it is cancelled or raises. `connected` gets the bot's name.

        `receive` returns once the message is on disk. Only then may the platform be told that it arrived.
        Call it through `open_intake`, so that one chat's files hold up no other.
        """

    def fits(self, text: Node, max_lines: int | None) -> bool:
        """Whether it can be one message."""

    async def send(self, chat_id: str, thread: str | None, text: Node, key: str, buttons: Sequence[Button] = ()) -> str:
        """Posts text that fits, and returns the message's id. `key` is the same on a retry.

        This and the next three raise SendError, and work without `listen`.
        """

    async def edit(
        self, chat_id: str, thread: str | None, message_id: str, text: Node, buttons: Sequence[Button] = ()
    ) -> None:
        """Refused if the message is gone. Setting the text that it already has is no error."""

    async def delete(self, chat_id: str, thread: str | None, message_id: str) -> None: ...

    async def send_file(self, chat_id: str, thread: str | None, file: OutboundFile, key: str) -> None: ...

    def typing(self, message: Inbound) -> AbstractAsyncContextManager[None]:
        """Shows that an answer to `message` is being written."""

    async def close(self) -> None: ...


def kind_of(media_type: str) -> FileKind:
    kinds: dict[str, FileKind] = {"image": "image", "audio": "audio", "video": "video"}
    return kinds.get(media_type.partition("/")[0], "document")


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
