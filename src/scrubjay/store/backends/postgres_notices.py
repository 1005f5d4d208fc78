"""Notices between nodes, over LISTEN and NOTIFY.

They are sent after their commit, in batches, on a connection of their own. A NOTIFY inside a transaction holds a
database-wide lock until the commit is on disk, so writers that notify could no longer share an fsync.
"""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from scrubjay.domain.errors import Unavailable
from scrubjay.store.backends.postgres_connector import DRIVER_ERRORS, Connection
from scrubjay.store.backends.postgres_pool import RECONNECT_SECONDS, Pool

log = logging.getLogger(__name__)

CONNECTED = "connected"  # a topic of this node alone: notices from before it may have been lost

_CHANNEL = "scrubjay"
_CHUNK_CHARS = 7900  # PostgreSQL's limit on a payload is 8,000 bytes
_GATHER_SECONDS = 0.005
_PING_SECONDS = 10.0
_MAX_UNSENT = 10_000


class Notices:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.listeners: defaultdict[str, list[Callable[[str], object]]] = defaultdict(list)
        self._unsent: list[tuple[str, str]] = []
        self._chunks: list[str] = []
        self._wake = asyncio.Event()
        self._closing = False
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._task = asyncio.create_task(self._keep_connected(await self._connect()))

    def publish(self, topic: str, payload: str) -> None:
        if len(self._unsent) < _MAX_UNSENT:
            self._unsent.append((topic, payload))
            self._wake.set()
        self._deliver(topic, payload)

    def _deliver(self, topic: str, payload: str) -> None:
        for listener in self.listeners[topic]:
            try:
                listener(payload)
            except Exception:
                log.exception("A listener for %s failed", topic)

    def _receive(self, connection: object, sender: int, channel: str, chunk: object) -> None:
        """A batch's chunks come in order and together, as they were sent in one transaction."""
        if sender == self._own_pid:
            return
        to_come, _, text = str(chunk).partition(" ")
        self._chunks.append(text)
        if to_come == "0":
            batch, self._chunks = "".join(self._chunks), []
            for topic, payload in json.loads(batch):
                self._deliver(topic, payload)

    async def _connect(self) -> Connection:
        connection = await self._pool.connect(session=True)
        self._chunks = []
        connection.add_termination_listener(lambda _: self._wake.set())
        try:
            self._own_pid = await connection.fetchval("SELECT pg_backend_pid()")  # a pooler tells the driver another
            await connection.add_listener(_CHANNEL, self._receive)
        except DRIVER_ERRORS as error:
            connection.terminate()
            raise Unavailable("The database can't be reached.") from error
        self._deliver(CONNECTED, "")
        return connection

    async def _keep_connected(self, connection: Connection) -> None:
        while True:
            try:
                await self._send_until_closed(connection)
            except DRIVER_ERRORS as error:
                log.debug("The connection for notices was lost: %s", error)
            finally:
                connection.terminate()
            while connection.is_closed():
                if self._closing:
                    return
                await asyncio.sleep(RECONNECT_SECONDS)
                with suppress(Unavailable):
                    connection = await self._connect()

    async def _send_until_closed(self, connection: Connection) -> None:
        while self._unsent or not self._closing:
            # Sending nothing now and then shows whether a quiet connection still works.
            with suppress(TimeoutError):
                async with asyncio.timeout(_PING_SECONDS):
                    await self._wake.wait()
            self._wake.clear()
            text = json.dumps(self._unsent) if self._unsent else ""  # ASCII, so a character is a byte
            self._unsent = []
            starts = range(0, len(text), _CHUNK_CHARS)
            chunks = [f"{len(starts) - n} {text[at : at + _CHUNK_CHARS]}" for n, at in enumerate(starts, 1)]
            await connection.execute(f"SELECT pg_notify('{_CHANNEL}', chunk) FROM unnest($1::text[]) chunk", chunks)
            await asyncio.sleep(_GATHER_SECONDS)

    async def close(self) -> None:
        """Sends what is left, if that is quick."""
        self._closing = True
        self._wake.set()
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, 1)
