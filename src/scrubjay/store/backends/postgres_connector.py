"""Opens connections to the primary among an address's hosts, directly or through a pooler."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeAlias

import asyncpg

from scrubjay.store.backends.postgres_address import STATEMENT_SECONDS, Address

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

_PID = "SELECT pg_backend_pid()"
_POOLER_TESTS = 5


class PoolerFull(Exception):
    """A pooler took the connection, but had no session for it in time."""


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


async def _require_primary(connection: Connection, seconds: float | None) -> None:
    try:
        status = await connection.execute("SELECT WHERE pg_is_in_recovery()", timeout=seconds)
    except TimeoutError:
        raise PoolerFull("the pooler has no session to spare") from None
    if status != "SELECT 0":
        raise ConnectionError("the server is a standby, and Scrubjay needs the primary")


class Connector:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._last_url = ""

        def setup(scope: str) -> str:
            settings = "".join(f"SET {scope} {name} = '{value}';" for name, value in address.settings.items())
            durable = f"set_config('synchronous_commit', 'on', {scope == 'LOCAL'})"
            return f"{settings} SELECT {durable} WHERE current_setting('synchronous_commit') = 'off'"

        # Poolers refuse settings as start-up parameters. In transaction mode, other clients share the session.
        self._setup = setup("SESSION")
        self.begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; {setup('LOCAL')}" if address.direct_urls else "BEGIN"

    async def open(self, *, session: bool = False, pooler_timeout: float | None = None) -> Connection:
        """With `session`, one that has a session to itself. `pooler_timeout` shortens the wait for a full pooler."""
        address = self._address
        shared = bool(address.direct_urls) and not session
        urls = address.urls if shared else address.direct_urls or address.urls
        connection = await self._primary(urls, address.statement_cache_size, pooler_timeout)
        try:
            if not shared:
                await connection.execute(self._setup, timeout=address.connect_seconds)
            # sum() and avg() give what they give on SQLite, not a Decimal.
            await connection.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=_number)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def has_sessions(self) -> bool:
        """False if the address for sessions leads to a pooler in transaction mode, where notices would be lost."""
        urls = self._address.direct_urls or self._address.urls
        with ExitStack() as cleanup:
            cleanup.callback((one := await self._primary(urls, 0)).terminate)
            if (pid := await one.fetchval(_PID)) == one.get_server_pid():  # a pooler makes one up
                return True
            cleanup.callback((other := await self._primary(urls, 0)).terminate)
            for _ in range(_POOLER_TESTS):
                async with other.transaction():
                    if await other.fetchval(_PID) == pid or await one.fetchval(_PID) != pid:
                        return False
            return True

    async def _primary(self, urls: Sequence[str], cache_size: int, pooler_timeout: float | None = None) -> Connection:
        """Tries the last primary first, so that a dead host costs its time-out only once."""
        errors: list[Exception] = []
        for url in sorted(urls, key=lambda url: url != self._last_url):
            try:
                connection = await self._dial(url, cache_size, pooler_timeout)
            except (asyncpg.TooManyConnectionsError, asyncpg.InvalidAuthorizationSpecificationError):
                raise
            except DRIVER_ERRORS as error:
                errors.append(error)
            else:
                self._last_url = url
                return connection
        raise errors[0]

    async def _dial(self, url: str, cache_size: int, pooler_timeout: float | None) -> Connection:
        seconds = self._address.connect_seconds
        async with asyncio.timeout(seconds):
            connection: Connection = await asyncpg.connect(
                url,
                timeout=float(seconds or 2**31),
                command_timeout=STATEMENT_SECONDS + 5,
                statement_cache_size=cache_size,
                max_cached_statement_lifetime=0,
                target_session_attrs=asyncpg.connect_utils.SessionAttribute.any,
            )
        try:
            await _require_primary(connection, pooler_timeout or seconds)
        except BaseException:
            connection.terminate()
            raise
        return connection
