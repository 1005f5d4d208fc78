"""Removes the last bytes of deleted rows from a SQLite store's files.

`secure_delete` zeroes a row in the newest image of its page, which is in the write-ahead log. Older images stay in the
log and in the file until a wipe has copied the newest ones over and emptied the log. That costs what the log holds,
whatever the size of the store.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator

import apsw

log = logging.getLogger(__name__)

WAIT_SECONDS = 10.0  # for another program's read to end, after which the wipe goes on in the background


def triggers(connection: apsw.Connection, function: str) -> Iterator[str]:
    """Statements that have SQLite call `function` when a record is deleted, or a row with secrets changes."""
    body = f"BEGIN SELECT {function}(); END"
    yield f"CREATE TEMP TRIGGER wipe_record BEFORE INSERT ON tombstones {body}"
    columns = "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.sql LIKE '%sealed%'"
    for (table,) in connection.execute(f"{columns} AND c.name = 'sealed'").fetchall():
        for event in ("UPDATE", "DELETE"):
            yield f"CREATE TEMP TRIGGER wipe_{table}_{event} AFTER {event} ON {table} WHEN old.sealed NOT NULL {body}"


class Wiper:
    """`empty_log` makes one try, and raises apsw.BusyError if a reader is in the way."""

    def __init__(self, empty_log: Callable[[], Awaitable[None]]) -> None:
        self._empty_log = empty_log
        self._next: asyncio.Task[bool] | None = None
        self._tasks: set[asyncio.Task[bool]] = set()
        self._running = asyncio.Lock()
        self._overdue: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._closing = False

    def request(self) -> asyncio.Task[bool]:
        """A wipe that has not begun yet. Deletes that come together share it."""
        if self._next is None:
            self._next = asyncio.create_task(self._wipe())
            self._tasks.add(self._next)
            self._next.add_done_callback(self._tasks.discard)
        return self._next

    async def wait(self, wipe: asyncio.Task[bool]) -> bool:
        """Whether it is done. While wipes are overdue, nobody waits for them."""
        await asyncio.wait([wipe, self._overdue], return_when=asyncio.FIRST_COMPLETED)
        return wipe.done() and wipe.result()

    async def _wipe(self) -> bool:
        loop = asyncio.get_running_loop()
        async with self._running:
            self._next, deadline = None, loop.time() + WAIT_SECONDS
            while True:
                try:
                    await self._empty_log()
                    break
                except apsw.Error as error:
                    if self._closing or not isinstance(error, apsw.BusyError):
                        log.warning("Deleted text may stay in the store's files until the next delete: %s", error)
                        return False
                if loop.time() > deadline and not self._overdue.done():
                    log.warning("Another program is reading the store. Deleted text stays in it until that ends.")
                    self._overdue.set_result(False)
                await asyncio.sleep(0.05)
            if self._overdue.done():
                self._overdue = loop.create_future()
            return True

    async def close(self) -> None:
        self._closing = True
        await asyncio.gather(*self._tasks)
