"""Deletes an agent, a conversation or a block on a user's request, with all that belongs to it.

Something large goes in several commits, so that other writers never wait for long. Its own row goes last, so a delete
that was interrupted can be asked for again.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from scrubjay.agents import lifecycle
from scrubjay.context.workspace.removal import remove_folders
from scrubjay.context.workspaces import Workspaces
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import NotFound
from scrubjay.engine import conversations
from scrubjay.engine.engine import Engine
from scrubjay.memory.archives import delete_archive_batch
from scrubjay.memory.forgetting import traces
from scrubjay.memory.withdrawal import withdraw_deleted
from scrubjay.store import archives, blocks, groups, runs
from scrubjay.store import conversations as conversation_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.erasure import deletion, scope_contents, users
from scrubjay.store.pacing import Lengthy
from scrubjay.store.sql import Store, Tx

_SECONDS_PER_COMMIT = 0.02  # many small conversations share one, since each commit waits for a checkpoint


async def delete_block(store: Store, block_id: str) -> None:
    async with traces.without_blocks(store, [block_id]):
        while await store.write(lambda tx: blocks.delete_value_batch(tx, block_id)):
            pass
        await store.write(lambda tx: blocks.delete(tx, block_id))


async def delete_conversation(engine: Engine, store: Store, conversation_id: str) -> None:
    async def stop(tx: Tx) -> None:
        await engine.cancel_all(tx, conversation_id)
        await deletion.drop_outcomes(tx, conversation_id)

    async def work(tx: Tx) -> bool:
        await engine.cancel_all(tx, conversation_id)
        if await conversation_store.delete_batch(tx, conversation_id):
            return False
        await deletion.drop_outcomes(tx, conversation_id)  # of a turn that began meanwhile
        await conversations.delete_conversation(tx, conversation_id)
        return True

    async def shrink(tx: Tx) -> bool:
        """Whether there is more to delete, and no turn to stop first."""
        await conversation_store.CONVERSATIONS.lock(tx, conversation_id)
        return not await runs.queue_of(tx, conversation_id) and await conversation_store.delete_batch(
            tx, conversation_id
        )

    conversation = await conversation_store.CONVERSATIONS.get(store, conversation_id)
    scope, isolated = conversation.scope, conversations.own_block_ids(conversation)
    await store.write(stop)
    await _delete_children(engine, store, "conversation_id", conversation_id)
    if scope.isolation:
        await _delete_conversations(engine, store, await _sleeptime_conversations(store, conversation))
    async with traces.without_blocks(store, isolated), traces.without_instructions(store, conversation_id):
        while not await store.write(work):
            while await store.write(Lengthy(shrink)):
                pass
    await withdraw_deleted(store, scope)
    if scope.isolation:
        while not await store.write(lambda tx: users.delete_scope_batch(scope.id, tx)):  # unless a fork still uses it
            pass
        await store.db.wipe()  # a scope is no record, so deleting it doesn't empty the log


async def delete_agent(engine: Engine, workspaces: Workspaces, store: Store, agent_id: str, *, purge: bool) -> None:
    """Its scopes and helpers go too. So do, with `purge`, the blocks, archive and workspace that only it has."""

    async def stop(tx: Tx) -> Agent:
        agent = await AGENTS.lock(tx, agent_id)
        for conversation_id in await conversation_store.busy_ids(tx, agent_id):
            await engine.cancel_all(tx, conversation_id)
        return agent

    async def shrink(tx: Tx) -> bool:
        """Whether there is more to delete, and no turn to stop first."""
        await AGENTS.lock(tx, agent_id)
        if await conversation_store.busy_ids(tx, agent_id):
            return False
        deadline = time.monotonic() + _SECONDS_PER_COMMIT
        while await lifecycle.delete_agent_batch(tx, agent_id):
            if time.monotonic() > deadline:
                return True
        return purge and not await _delete_own_archive_batch(tx, agent_id)

    async def work(tx: Tx) -> bool:
        await stop(tx)
        if await lifecycle.delete_agent_batch(tx, agent_id):
            return False
        if purge and not await _delete_own_archive_batch(tx, agent_id):
            return False
        held = await blocks.of_agent(tx, agent_id) if purge else []
        await lifecycle.delete_agent(tx, agent_id)
        for block_id in sorted(block.id for block in held):
            # The lock comes first, so that no agent attaches the block between the check and the delete.
            block = await blocks.BLOCKS.lock_if_exists(tx, block_id)
            if block and not block.is_template and not await deletion.block_holders(tx, block_id):
                await blocks.BLOCKS.delete(tx, block_id)
        return True

    agent = await store.write(stop)
    group = await groups.sleeptime_of(store, agent_id)
    for helper_id in group.agent_ids if group else ():
        with suppress(NotFound):
            await delete_agent(engine, workspaces, store, helper_id, purge=purge)
    await _delete_children(engine, store, "agent_id", agent_id)
    await _delete_conversations(engine, store, await scope_contents.borrowing(store, agent_id))
    # Before the rows that name them go, and again for what a turn has written meanwhile.
    folders = await asyncio.to_thread(workspaces.of_scopes, await scope_contents.base_ids_of_agent(store, agent_id))
    await asyncio.to_thread(remove_folders, folders)
    while not await store.write(work):
        while await store.write(Lengthy(shrink)):
            pass
    await asyncio.to_thread(remove_folders, folders)
    if purge:
        await _remove_workspaces(workspaces, store, agent)


async def _sleeptime_conversations(store: Store, isolated: Conversation) -> list[str]:
    """The sleep-time conversations that borrow its copies, or all in its scope if nothing else would be left there."""
    held = await scope_contents.conversations(store, isolated.scope.id)
    agents = await AGENTS.by_ids(store, {each.agent_id for each in held if each.scope_agent_id})
    helper_ids = {id for id, agent in agents.items() if agent.agent_type == "sleeptime_agent"}
    if isolated.agent_id in helper_ids:
        return []
    passes = [each for each in held if each.agent_id in helper_ids]
    last, own = len(passes) == len(held) - 1, conversations.own_block_ids(isolated)
    return [each.id for each in passes if last or each.isolated_block_ids == own]


async def _delete_children(engine: Engine, store: Store, of: Literal["agent_id", "conversation_id"], id: str) -> None:
    started = await conversation_store.CONVERSATIONS.by_ids(store, await deletion.started_for(store, of, id))
    await _delete_conversations(engine, store, [each.id for each in started.values() if not each.is_default])


async def _delete_conversations(engine: Engine, store: Store, conversation_ids: Iterable[str]) -> None:
    for conversation_id in conversation_ids:
        with suppress(NotFound):
            await delete_conversation(engine, store, conversation_id)


async def _delete_own_archive_batch(tx: Tx, agent_id: str) -> bool:
    """True once the agent has no archive that is its alone."""
    if (archive := await archives.of_agent(tx, agent_id)) is None:
        return True
    await archives.ARCHIVES.lock(tx, archive.id)
    return await archives.holders(tx, archive.id) != [agent_id] or await delete_archive_batch(tx, archive.id)


async def own_workspaces(workspaces: Workspaces, store: Store, agent: Agent) -> list[Path]:
    """The folders that the server made for it, unless the config or a profile names them."""
    if not (made := workspaces.made_for(agent)):
        return []
    named = workspaces.named_by([agent, *await deletion.naming_a_workspace(store)])
    return [folder for folder in made if not any(each.is_relative_to(folder.resolve()) for each in named)]


async def _remove_workspaces(workspaces: Workspaces, store: Store, agent: Agent) -> None:
    for folder in await own_workspaces(workspaces, store, agent):
        try:
            await asyncio.to_thread(remove_folders, [folder])
        finally:
            workspaces.invalidate(folder)
