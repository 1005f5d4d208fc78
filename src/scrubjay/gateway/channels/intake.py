"""Takes a channel's messages in, so that only a message's own chat waits while its files are read.

What waits is only in memory. So an adapter tells its platform of a message only once it is on disk, and after a crash
the platform sends the rest again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from scrubjay.gateway.channels.adapter import Inbound, Receive

MAX_READING = 16  # messages with files, which are all in memory
MAX_WAITING = 1000

Action = Callable[[], Awaitable[object]]


def _may_have_files(message: Inbound) -> bool:
    quotes = (*message.forwarded, *filter(None, [message.reply_to]))
    return bool(message.files or message.thread_start or any(quote.files for quote in quotes))


class Intake:
    def __init__(self, receive: Receive, tasks: asyncio.TaskGroup) -> None:
        self._receive, self._tasks = receive, tasks
        self._reading = asyncio.Semaphore(MAX_READING)
        # A task that fails is never removed from these, so that no later message can overtake it.
        self._waiting: set[asyncio.Task[None]] = set()
        self._last: dict[str, asyncio.Task[None]] = {}  # by chat
        self._since_checkpoint: set[asyncio.Task[None]] = set()  # with that checkpoint itself

    async def put(self, message: Inbound, acknowledge: Action | None = None) -> None:
        """Each chat's messages are received in order. `acknowledge` is called once this one is on disk."""

        async def take() -> None:
            if _may_have_files(message):
                async with self._reading:
                    await self._receive(message)
            else:
                await self._receive(message)
            if acknowledge:
                await acknowledge()

        chats = [message.chat_id, *filter(None, [message.moved_to])]
        earlier = [self._last[chat] for chat in chats if chat in self._last]
        if not (earlier or _may_have_files(message)):
            await take()
            return
        self._last |= dict.fromkeys(chats, self._start(earlier, take, chats))
        while len(self._waiting) >= MAX_WAITING:
            await asyncio.wait(self._waiting, return_when=asyncio.FIRST_COMPLETED)

    async def checkpoint(self, action: Action) -> None:
        """Calls it once every message so far is on disk, and after the earlier checkpoints."""
        earlier, self._since_checkpoint = list(self._since_checkpoint), set()
        if earlier:
            self._start(earlier, action, [])
        else:
            await action()

    async def settle(self, seconds: float) -> None:
        """Waits until nothing is left, but no longer than that."""
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=seconds)

    def _start(self, earlier: list[asyncio.Task[None]], action: Action, chats: list[str]) -> asyncio.Task[None]:
        async def in_turn() -> None:
            for each in earlier:
                await asyncio.shield(each)  # or a cancellation would recurse through the whole queue
            await action()

        task = self._tasks.create_task(in_turn())
        self._waiting.add(task)
        self._since_checkpoint.add(task)
        task.add_done_callback(partial(self._drop, chats))
        return task

    def _drop(self, chats: list[str], task: asyncio.Task[None]) -> None:
        if task.cancelled() or task.exception():
            return
        self._waiting.discard(task)
        self._since_checkpoint.discard(task)
        for chat in chats:
            if self._last.get(chat) is task:
                del self._last[chat]


@asynccontextmanager
async def open_intake(receive: Receive) -> AsyncIterator[Intake]:
    """The first failure, of the block or of a message, ends both and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield Intake(receive, tasks)
    except ExceptionGroup as group:
        if (task := asyncio.current_task()) and task.cancelling():  # a task group lets a failure hide that
            raise asyncio.CancelledError from None
        raise group.exceptions[0] from None
