"""Writes JSON a piece at a time, while its long lists are still being read."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import groupby
from typing import Any

import msgspec

from scrubjay.domain.pacing import Pace
from scrubjay.domain.records import Json

Prepare = Callable[[Json], Json]  # is given some fields of an object, and returns them as they are to be written

_ITEMS_AT_ONCE = 100
_CHUNK_BYTES = 1 << 16


class Streamed(dict[str, Any]):
    """An object whose values may also be `Streamed`, a function that is called when its turn comes, or an async
    iterator. That stands for a list, and yields lists of plain items, or single `Streamed` ones.
    """


def _indented(value: Any, indent: bytes) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)).replace(b"\n", indent)


def _inside(value: Any, indent: bytes) -> bytes:
    """The members of a list or object, each on a new line."""
    return _indented(value, indent)[1:-1].rstrip()


def _is_plain(field: tuple[str, Any]) -> bool:
    value = field[1]
    return not (isinstance(value, Streamed | AsyncIterator) or callable(value))


async def _items(key: str, parts: AsyncIterator[Any], prepare: Prepare, indent: bytes) -> AsyncIterator[bytes]:
    before = b"["
    async for part in parts:
        if isinstance(part, Streamed):
            yield before + indent + b"  "
            async for piece in _fields(part, prepare, indent + b"  "):
                yield piece
            before = b","
            continue
        for start in range(0, len(part), _ITEMS_AT_ONCE):
            yield before + _inside(prepare({key: part[start : start + _ITEMS_AT_ONCE]})[key], indent)
            before = b","
    yield indent + b"]" if before == b"," else b"[]"


async def _fields(fields: Streamed, prepare: Prepare, indent: bytes) -> AsyncIterator[bytes]:
    before, deeper = b"{", indent + b"  "
    for plain, group in groupby(fields.items(), _is_plain):
        if plain:
            yield before + _inside(prepare(dict(group)), indent)
            before = b","
            continue
        for key, value in group:
            yield before + deeper + msgspec.json.encode(key) + b": "
            before = b","
            if callable(value):
                yield _indented(prepare({key: value()})[key], deeper)
                continue
            nested = _fields(value, prepare, deeper) if isinstance(value, Streamed) else None
            async for piece in nested or _items(key, value, prepare, deeper):
                yield piece
    yield indent + b"}" if fields else b"{}"


async def encode(
    document: Streamed, prepare: Prepare = dict, check: Callable[[], Awaitable[object]] | None = None
) -> AsyncIterator[bytes]:
    """Indented, as `msgspec.json.format` would have it. `check` runs when all is read, and may raise before the end."""
    pace, chunk = Pace(), bytearray()
    async for piece in _fields(document, prepare, b"\n"):
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
        await pace()
    if check:
        await check()
    yield bytes(chunk)


async def joined(chunks: AsyncIterator[bytes]) -> bytes:
    return await asyncio.to_thread(b"".join, [chunk async for chunk in chunks])


async def in_slices(items: list[Any], shape: Callable[[Any], Any] = lambda item: item) -> AsyncIterator[list[Any]]:
    """A list that may be long, as a value of `Streamed`."""
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        yield [shape(item) for item in items[start : start + _ITEMS_AT_ONCE]]


async def one_by_one(objects: Iterable[Streamed]) -> AsyncIterator[Streamed]:
    for each in objects:
        yield each
