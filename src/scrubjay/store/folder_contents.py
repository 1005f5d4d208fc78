"""Queries across a folder's files."""

from typing import NamedTuple

from scrubjay.domain.archives import Passage
from scrubjay.store.archives import PASSAGES
from scrubjay.store.paging import Page, Where, json_field
from scrubjay.store.sql import Sql, Store


class FileSize(NamedTuple):
    id: str
    folder_id: str
    name: str
    size: int


async def file_sizes(store: Store) -> list[FileSize]:
    """Of all the project's files."""
    size = f"CAST(coalesce({json_field(store, 'size')}, '0') AS BIGINT)"
    query = f"SELECT id, folder_id, {json_field(store, 'name')}, {size} FROM files WHERE project = ? ORDER BY seq"
    return [FileSize(*row) for row in await store.slow_rows(query, store.project)]


async def page_passages(sql: Sql, folder_id: str, page: Page) -> list[Passage]:
    return await PASSAGES.page(
        sql, page, Where().scan("file_id IN (SELECT id FROM files WHERE folder_id = ?)", folder_id)
    )
