"""Finds and changes the block that a request means: with a user, that user's value of it."""

from collections.abc import Callable
from typing import NamedTuple

from scrubjay.api.routing import Call
from scrubjay.domain.blocks import Block, with_shared_texts
from scrubjay.domain.errors import Forbidden, Invalid, NotFound
from scrubjay.domain.scopes import Scope
from scrubjay.store import agents, blocks, scoped_blocks, scopes
from scrubjay.store.agents import AGENTS, AgentFilter
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql, Tx

_NOT_FOR_ONE_SCOPE = ("label", "hidden", "scope")
_FROM_SOURCE = ("description", "limit", "read_only")


class Found(NamedTuple):
    block: Block
    agent_id: str | None = None  # set if this is how the request's scope sees one of that agent's blocks
    scope_agent_id: str | None = None  # set if the request names the scope's agent


async def _scope(call: Call, sql: Sql, agent_id: str, scope_agent_id: str | None) -> Scope:
    """After a handoff, an agent works in the scope of the agent that the conversation was opened with."""
    if scope_agent_id is None:
        return call.scope(agent_id)
    if call.caller.audience is not None:
        raise Forbidden("A token can't name a scope_agent_id.")
    return call.scope((await AGENTS.get(sql, scope_agent_id)).id)


async def visible_blocks(call: Call, sql: Sql, agent_id: str, scope_agent_id: str | None = None) -> list[Block]:
    scope = await _scope(call, sql, agent_id, scope_agent_id)
    return await scoped_blocks.visible(sql, scope, (await AGENTS.get(sql, agent_id)).id)


async def by_label(call: Call, sql: Sql, agent_id: str, label: str) -> Found:
    for block in await visible_blocks(call, sql, agent_id):
        if block.label == label:
            return Found(block, agent_id)
    raise NotFound(f"The agent has no block labelled {label!r}.")


async def _only_holder(sql: Sql, block_id: str) -> str:
    where = await agents.where(sql, AgentFilter(block_id=block_id))
    holders = await agents.page(sql, Page(limit=2), where, "created_at")
    if len(holders) != 1:
        raise Invalid("A user has a value of a block for each agent that holds it. Say which agent, with agent_id.")
    return holders[0].id


async def by_id(
    call: Call, sql: Sql, block_id: str, agent_id: str | None = None, scope_agent_id: str | None = None
) -> Found:
    """With a user, the id is that of the agent's block or of the user's value."""
    if not call.audience and not call.caller.scope and not scope_agent_id:
        return Found(await BLOCKS.get(sql, block_id))
    if not (agent_id := call.caller.agent_id or agent_id or scope_agent_id):
        if (stored := await BLOCKS.get(sql, block_id)).scope_id:
            return Found(stored)
        agent_id = await _only_holder(sql, block_id)
    for block in await visible_blocks(call, sql, agent_id, scope_agent_id):
        if block_id in (block.id, block.source_id):
            return Found(block, agent_id, scope_agent_id)
    raise BLOCKS.missing(block_id)


async def _locked(call: Call, tx: Tx, found: Found) -> Block:
    block, agent_id, scope_agent_id = found
    if not (block.source_id and agent_id):
        return await BLOCKS.lock(tx, block.id)
    scope = await _scope(call, tx, agent_id, scope_agent_id)
    await scopes.lock(tx, scope if block.scope_id == scope.id else scope.base)  # the value may have no row yet
    await BLOCKS.lock_if_exists(tx, block.id)
    return (await by_id(call, tx, block.id, agent_id, scope_agent_id)).block


async def change_block(call: Call, tx: Tx, found: Found, change: Callable[[Block], Block]) -> Block:
    label = found.block.label
    if call.audience and found.block.scope == "agent":
        raise Forbidden(f'The block {label!r} has the scope "agent": all users share it, so it can\'t change for one.')
    if call.caller.audience and found.block.read_only:
        raise Forbidden(f"The block {label!r} is read-only.")
    old = await _locked(call, tx, found)
    new = with_shared_texts(old, change(old), by_agent=call.caller.scope is not None)
    fixed = (_NOT_FOR_ONE_SCOPE if old.scope_id else ()) + (_FROM_SOURCE if old.source_id else ())
    if refused := [name for name in fixed if getattr(new, name) != getattr(old, name)]:
        raise Invalid(f"This is one scope's value of {label!r}, so its `{refused[0]}` can't be changed.")
    return await blocks.update(tx, old, new, call.caller.name)
