"""Runs our statements on a PostgreSQL connection, alone or several as one."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from scrubjay.store.backends.postgres_connector import DRIVER_ERRORS, Connection
from scrubjay.store.backends.postgres_pool import translate
from scrubjay.store.sql import Query, Row

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\?(\d*)""", re.DOTALL)


@lru_cache(maxsize=2048)
def numbered(query: str, skipped: int = 0) -> str:
    """`?` and `?N` as `$N`. As on SQLite, a bare `?` is one more than the highest number before it."""
    highest = 0

    def number(token: re.Match[str]) -> str:
        nonlocal highest
        if token[1] is None:
            return token[0]
        position = int(token[1] or highest + 1)
        highest = max(highest, position)
        return f"${position + skipped}"

    return _TOKEN.sub(number, query)


def _renumbered(queries: Sequence[Query]) -> tuple[list[str], list[Any]]:
    texts: list[str] = []
    all_args: list[Any] = []
    for query, args in queries:
        texts.append(numbered(query, len(all_args)))
        all_args += args
    return texts, all_args


async def _fetch(connection: Connection, statement: str, args: Sequence[Any]) -> Sequence[Row]:
    try:
        # A driver's Record is a sequence, but doesn't behave as a tuple does when it is encoded or tested with `in`.
        return [tuple(row) for row in await connection.fetch(statement, *args)]
    except DRIVER_ERRORS as error:
        raise translate(error, connection) from error


async def fetch(query: str, args: Sequence[Any], connection: Connection) -> Sequence[Row]:
    return await _fetch(connection, numbered(query), args)


async def fetch_many(queries: Sequence[Query], connection: Connection) -> Sequence[Sequence[Row]]:
    """The rows of each SELECT, all from one snapshot."""
    texts, args = _renumbered(queries)
    columns = ", ".join([f"ARRAY(SELECT answer FROM ({text}) answer)" for text in texts])
    return (await _fetch(connection, f"SELECT {columns}", args))[0]


async def write_together(writes: Sequence[Query], connection: Connection) -> None:
    """The last runs first, and may refer to the others as `w0`, `w1` and so on. None sees what another writes."""
    (*others, last), args = _renumbered(writes)
    named = ", ".join([f"w{n} AS ({text})" for n, text in enumerate(others)])
    await _fetch(connection, f"WITH {named} {last}" if others else last, args)


async def execute(connection: Connection, statements: str, timeout: float | None = None) -> str:
    try:
        return await connection.execute(statements, timeout=timeout)
    except DRIVER_ERRORS as error:
        raise translate(error, connection) from error
