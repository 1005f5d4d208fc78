"""Shows a reply while it is being written, in one message that is edited no faster than its platform allows."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from scrubjay.gateway.background import Clock
from scrubjay.gateway.channels.adapter import SendError
from scrubjay.gateway.channels.markup.tree import Node
from scrubjay.gateway.platforms import Platform

log = logging.getLogger(__name__)

SEND_SECONDS = 10
_PAUSE_WHEN_LIMITED = 30  # if the platform names no time


class DraftRateLimit:
    """When a draft of one channel may next be written. Platforms limit each chat, and the whole account too."""

    def __init__(self, platform: Platform, clock: Clock) -> None:
        self._platform, self._clock = platform, clock
        self._not_before: dict[str | None, datetime] = {}  # by chat; None is the account

    def take(self, chat_id: str) -> bool:
        now = self._clock()
        self._not_before = {key: time for key, time in self._not_before.items() if time > now}
        if chat_id in self._not_before or None in self._not_before:
            return False
        self._not_before[chat_id] = now + timedelta(seconds=self._platform.draft_seconds)
        self.pause(self._platform.account_draft_seconds)
        return True

    def pause(self, seconds: float) -> None:
        self._not_before[None] = self._clock() + timedelta(seconds=seconds)


class Draft:
    def __init__(
        self,
        chat_id: str,
        rate_limit: DraftRateLimit,
        first_part: Callable[[str], Awaitable[Node | None]],
        write: Callable[[str | None, Node], Awaitable[str]],  # posts, or edits the message with that id
    ) -> None:
        self.chat_id = chat_id
        self.message_id: str | None = None
        self._rate_limit, self._first_part, self._write = rate_limit, first_part, write
        self._markdown, self._stopped, self._writing = "", False, asyncio.Lock()
        self._shown: Node | None = None

    async def show(self, markdown: str) -> None:
        """Shows what fits in one message. A call that comes too soon does nothing, and no call fails."""
        async with self._writing:
            if self._stopped or markdown == self._markdown or not markdown.strip():
                return
            if not self._rate_limit.take(self.chat_id):
                return
            try:
                async with asyncio.timeout(SEND_SECONDS):
                    if (part := await self._first_part(markdown)) and part != self._shown:
                        self.message_id, self._shown = await self._write(self.message_id, part), part
                self._markdown = markdown
            except Exception as error:
                if isinstance(error, SendError) and error.kind == "limited":
                    self._rate_limit.pause(error.retry_after or _PAUSE_WHEN_LIMITED)
                else:  # it may have been posted, so another try could leave two drafts
                    self._stopped = True
                    log.info("A draft was given up: %s", error)

    async def stop(self) -> None:
        """On return, no edit is under way and none will follow."""
        async with self._writing:
            self._stopped = True
