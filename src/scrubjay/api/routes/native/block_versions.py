"""A block's history: every version, the difference between two, and going back to one."""

import asyncio
from datetime import datetime
from difflib import unified_diff
from typing import TypedDict

from msgspec.structs import replace

from scrubjay.api.block_lookup import by_id, change_block
from scrubjay.api.routing import Call, Router
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.errors import NotFound
from scrubjay.letta.blocks import BlockJson, block_json, check_version
from scrubjay.letta.fields import Count, Positive
from scrubjay.store import block_versions
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql, Tx

router = Router("/v1/blocks/{block_id}/versions")


class BlockVersionJson(TypedDict):
    id: str
    block_id: str
    version: int
    created_at: datetime
    label: str
    description: str | None
    value: str
    run_id: str | None
    caller: str | None


class BlockDiffJson(TypedDict):
    from_version: int
    to_version: int
    diff: str


def _version_json(version: BlockVersion) -> BlockVersionJson:
    by_run = version.author.startswith("run-")
    return {
        "id": version.id,
        "block_id": version.block_id,
        "version": version.version,
        "created_at": version.created_at,
        "label": version.label,
        "description": version.description,
        "value": version.value,
        "run_id": version.author if by_run else None,
        "caller": None if by_run else version.author or None,
    }


async def _block(call: Call, block_id: str, agent_id: str | None) -> Block:
    return (await by_id(call, call.store, block_id, agent_id)).block


async def _version(sql: Sql, block: Block, number: int) -> BlockVersion:
    if found := await block_versions.find(sql, block.id, number):
        return found
    raise NotFound(f"The block has no version {number}. Its newest is {block.version}.")


@router.get(users=True)
async def list_block_versions(
    call: Call, block_id: str, page: Page, agent_id: str | None = None
) -> list[BlockVersionJson]:
    block = await _block(call, block_id, agent_id)
    return [_version_json(version) for version in await block_versions.page(call.store, block.id, page)]


@router.get("/{version}", users=True)
async def retrieve_block_version(
    call: Call, block_id: str, version: Positive, agent_id: str | None = None
) -> BlockVersionJson:
    return _version_json(await _version(call.store, await _block(call, block_id, agent_id), version))


@router.get("/{version}/diff", users=True)
async def compare_block_versions(
    call: Call, block_id: str, version: Positive, against: Count | None = None, agent_id: str | None = None
) -> BlockDiffJson:
    """A unified diff that leads to this version, by default from the one before. Version 0 is empty."""
    block, against = await _block(call, block_id, agent_id), version - 1 if against is None else against
    new = (await _version(call.store, block, version)).value.splitlines()
    old = (await _version(call.store, block, against)).value.splitlines() if against else []
    lines = unified_diff(old, new, f"version {against}", f"version {version}", lineterm="")
    return {"from_version": against, "to_version": version, "diff": await asyncio.to_thread("\n".join, lines)}


def _restored(block: Block, old: BlockVersion, current_version: int | None) -> Block:
    check_version(block, current_version)
    if block.source_id:  # all but its value follows the agent's block
        return replace(block, value=old.value)
    return replace(block, value=old.value, description=old.description, limit=max(block.limit, len(old.value)))


@router.post("/{version}/restore", users=True)
async def restore_block_version(
    call: Call, block_id: str, version: Positive, agent_id: str | None = None, current_version: Count | None = None
) -> BlockJson:
    """Writes that version's value and description as a new version, so a restore can be undone too."""

    async def work(tx: Tx) -> Block:
        found = await by_id(call, tx, block_id, agent_id)
        old = await _version(tx, found.block, version)
        return await change_block(call, tx, found, lambda block: _restored(block, old, current_version))

    return block_json(await call.store.write(work))
