"""Queries that read a block's history."""

from scrubjay.domain.blocks import BlockVersion
from scrubjay.store.blocks import VERSIONS
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql


async def numbered(sql: Sql, block_id: str, version: int) -> BlockVersion | None:
    return await VERSIONS.first(sql, "block_id = ? AND version = ?", block_id, version)


async def page_of_block(sql: Sql, block_id: str, page: Page) -> list[BlockVersion]:
    return await VERSIONS.page(sql, page, Where().narrow("block_id = ?", block_id), "version")
