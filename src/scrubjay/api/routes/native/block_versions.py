"""A block's history: every version, the difference between two, and going back to one."""

import asyncio
from difflib import unified_diff

from msgspec.structs import replace

from scrubjay.api.routing import Call, Router
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.errors import NotFound
from scrubjay.domain.records import Json, fields_of
from scrubjay.letta.blocks import block_json
from scrubjay.letta.fields import Count, Positive
from scrubjay.store import blocks
from scrubjay.store.blocks import BLOCKS, find_version, page_versions
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql, Tx

router = Router("/v1/blocks/{block_id}/versions")


def _version_json(version: BlockVersion) -> Json:
    by_run = version.author.startswith("run-")
    return {
        **fields_of(version, "id", "block_id", "version", "created_at", "label", "description", "value"),
        "run_id": version.author if by_run else None,
        "caller": None if by_run else version.author or None,
    }


async def _version(sql: Sql, block_id: str, number: int) -> BlockVersion:
    block = await BLOCKS.get(sql, block_id)
    if found := await find_version(sql, block_id, number):
        return found
    raise NotFound(f"The block has no version {number}. Its newest is {block.version}.")


@router.get()
async def list_versions(call: Call, block_id: str, page: Page) -> list[Json]:
    await BLOCKS.get(call.store, block_id)
    return [_version_json(version) for version in await page_versions(call.store, block_id, page)]


@router.get("/{version}")
async def retrieve_version(call: Call, block_id: str, version: Positive) -> Json:
    return _version_json(await _version(call.store, block_id, version))


@router.get("/{version}/diff")
async def compare_versions(call: Call, block_id: str, version: Positive, against: Count | None = None) -> Json:
    """A unified diff that leads to this version, by default from the one before. Version 0 is empty."""
    against = version - 1 if against is None else against
    new = (await _version(call.store, block_id, version)).value.splitlines()
    old = (await _version(call.store, block_id, against)).value.splitlines() if against else []
    lines = unified_diff(old, new, f"version {against}", f"version {version}", lineterm="")
    return {"from_version": against, "to_version": version, "diff": await asyncio.to_thread("\n".join, lines)}


@router.post("/{version}/restore")
async def restore_version(call: Call, block_id: str, version: Positive) -> Json:
    """Writes that version's value and description as a new version, so a restore can be undone too."""

    async def work(tx: Tx) -> Block:
        block, old = await BLOCKS.lock(tx, block_id), await _version(tx, block_id, version)
        restored = replace(block, value=old.value, description=old.description, limit=max(block.limit, len(old.value)))
        return await blocks.update(tx, block, restored, call.caller.name)

    return block_json(await call.store.write(work))
