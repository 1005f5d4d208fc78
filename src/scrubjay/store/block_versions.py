"""Queries on blocks' versions. Of a long value, a row holds only the lines that differ from the version before."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from zlib import crc32

from msgspec.structs import asdict, replace

from scrubjay.domain.block_edits import changed_span
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.records import Value, new_id
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql, Tx
from scrubjay.store.table import Table

_SHORT_CHARS = 1000
_WHOLE_EVERY = 500  # so that reading a version never takes more rows than this


class _Kept(Value, frozen=True, array_like=True):
    """How many characters of the version before go before and after a row's `value`."""

    start: int
    end: int
    checksum: int  # of the whole value


class _Row(BlockVersion, kw_only=True, frozen=True):
    kept: _Kept | None = None


_ROWS = Table(
    "block_versions", _Row, "Block version", {"block_id": lambda v: v.block_id, "version": lambda v: v.version}
)


def _row(version: BlockVersion, before: str | None) -> _Row:
    """`before` is the value of the version before, if that is stored."""
    whole, value = _Row(**asdict(version)), version.value
    if before is None or len(value) <= _SHORT_CHARS or version.version % _WHOLE_EVERY == 0:
        return whole
    start, end = changed_span(before, value)
    if 2 * (end - start) > len(value):
        return whole
    return replace(whole, value=value[start:end], kept=_Kept(start, len(value) - end, crc32(value.encode())))


def _rows(versions: Iterable[BlockVersion]) -> Iterator[_Row]:
    """For one block's versions, oldest first."""
    last = None
    for version in versions:
        yield _row(version, last.value if last and last.version == version.version - 1 else None)
        last = version


def _version(row: _Row, value: str) -> BlockVersion:
    fields = asdict(replace(row, value=value))
    del fields["kept"]
    return BlockVersion(**fields)


def _versions(rows: Iterable[_Row]) -> Iterator[BlockVersion]:
    """For one block's rows, oldest first. Any before the first whole one are left out."""
    value = None
    for row in rows:
        if row.kept is None:
            value = row.value
        elif value is not None:
            value = value[: row.kept.start] + row.value + value[len(value) - row.kept.end :]
        if value is not None:
            yield _version(row, value)


async def _whole(sql: Sql, rows: Sequence[_Row]) -> list[BlockVersion]:
    found = {row.id: _version(row, row.value) for row in rows if row.kept is None}
    wanted = defaultdict[str, set[int]](set)
    for row in rows:
        if row.kept:
            wanted[row.block_id].add(row.version)
    for block_id, numbers in wanted.items():
        span = min(numbers) // _WHOLE_EVERY * _WHOLE_EVERY, max(numbers)
        chain = await _ROWS.scan(sql, "block_id = ? AND version BETWEEN ? AND ?", block_id, *span, order="version")
        found |= {each.id: each for each in _versions(chain) if each.version in numbers}
    return [found[row.id] for row in rows if row.id in found]


async def _find_row(sql: Sql, block_id: str, version: int) -> _Row | None:
    return await _ROWS.first(sql, "block_id = ? AND version = ?", block_id, version)


async def _is_stored(tx: Tx, block: Block) -> bool:
    """Whether the block's newest version has its value. Forgetting rewrites the two by different rules."""
    if (row := await _find_row(tx, block.id, block.version)) is None:
        return False
    return row.kept.checksum == crc32(block.value.encode()) if row.kept else row.value == block.value


async def record(tx: Tx, block: Block, author: str, old: Block | None = None) -> None:
    """`old` is the block as it was one version earlier."""
    version = BlockVersion(
        id=new_id("version"),
        created_at=block.updated_at or block.created_at,
        block_id=block.id,
        version=block.version,
        label=block.label,
        value=block.value,
        description=block.description,
        author=author,
    )
    row = _row(version, old.value if old else None)
    if old and row.kept and not await _is_stored(tx, old):
        row = _row(version, None)
    _ROWS.insert_later(tx, row)


async def insert_history(tx: Tx, versions: Iterable[BlockVersion]) -> None:
    """Earlier versions of one new block."""
    await _ROWS.insert_many(tx, _rows(sorted(versions, key=lambda each: each.version)))


async def rewrite(tx: Tx, block_id: str, ids: Collection[str], change: Callable[[BlockVersion], BlockVersion]) -> None:
    """Changes those versions of a locked block. The others keep their values, though their rows may change."""
    old = await _ROWS.select(tx, "block_id = ?", block_id, tail="ORDER BY version")
    stored = {row.id: row for row in old}
    for row in _rows(change(each) if each.id in ids else each for each in _versions(old)):
        if row != stored[row.id]:
            await _ROWS.update(tx, row)


async def find(sql: Sql, block_id: str, version: int) -> BlockVersion | None:
    row = await _find_row(sql, block_id, version)
    return next(iter(await _whole(sql, [row] if row else [])), None)


async def page(sql: Sql, block_id: str, wanted: Page) -> list[BlockVersion]:
    return await _whole(sql, await _ROWS.page(sql, wanted, Where().narrow("block_id = ?", block_id), "version"))


async def scan(sql: Sql, where: Where, order: str = "version") -> list[BlockVersion]:
    return await _whole(sql, await _ROWS.scan(sql, str(where), *where.args, order=order))
