"""Blocks, the agents that hold them, and tags."""

from typing import Annotated, Literal

from msgspec.structs import replace

from scrubjay.agents import deletion
from scrubjay.agents.sleeptime import sync_helper
from scrubjay.api.block_lookup import by_id, by_label, change_block, visible_blocks
from scrubjay.api.routes.letta.agent_states import Includes, agent_json, agents_json
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import Value
from scrubjay.domain.scopes import OWNER
from scrubjay.letta.agents import AgentJson, MemoryJson, memory_json
from scrubjay.letta.blocks import BlockCreate, BlockJson, BlockUpdate, block_json
from scrubjay.letta.encoded import encoded
from scrubjay.letta.fields import MAX_ITEMS, AgentId, BlockId, Count, Names
from scrubjay.letta.memory import OrderBy
from scrubjay.store import agents, blocks, identities, scopes
from scrubjay.store import tags as tag_store
from scrubjay.store.agents import AGENTS, AgentFilter
from scrubjay.store.blocks import BLOCKS, BlockFilter
from scrubjay.store.paging import Page, Where, page_of
from scrubjay.store.sql import Sql, Tx

router = Router("/v1")

_HELD = "/agents/{agent_id}/core-memory/blocks"


@router.post("/blocks/")
async def create_block(call: Call, body: BlockCreate) -> BlockJson:
    block = body.block()
    if call.caller.scope:  # an agent's tool makes it, so it may hold what the owner said
        block = replace(block, scope="user", private=True)
    await call.store.write(lambda tx: blocks.insert(tx, block, call.caller.name))
    return block_json(block)


class BlockQuery(Value, frozen=True):
    label: str | None = None
    name: str | None = None
    project_id: str | None = None
    label_search: str | None = None
    description_search: str | None = None
    value_search: str | None = None
    tags: Names = ()
    match_all_tags: bool = False
    templates_only: bool = False
    connected_to_agents_count_gt: Count | None = None
    connected_to_agents_count_lt: Count | None = None
    connected_to_agents_count_eq: Annotated[tuple[Count, ...], MAX_ITEMS] = ()
    identity_id: str | None = None
    identifier_keys: Names = ()
    show_hidden_blocks: bool = False
    scope_agent_id: str | None = None

    async def where(self, sql: Sql, audience: str | None) -> Where:
        within = await scopes.of_audience(sql, audience or OWNER, self.scope_agent_id) if self.scope_agent_id else []
        wanted = BlockFilter(
            scope_ids=[scope.id for scope in within],
            label=self.label,
            tags=self.tags,
            match_all_tags=self.match_all_tags,
            fields={"template_name": self.name, "project_id": self.project_id},
            containing={"label": self.label_search, "description": self.description_search, "value": self.value_search},
            templates_only=self.templates_only,
            holders_over=self.connected_to_agents_count_gt,
            holders_under=self.connected_to_agents_count_lt,
            holders_among=self.connected_to_agents_count_eq,
            with_hidden=self.show_hidden_blocks,
            audience=audience,
        )
        where = await blocks.where(sql, wanted)
        return await identities.require(sql, where, "block", self.identity_id, self.identifier_keys)


@router.get("/blocks/", users=True)
async def list_blocks(
    call: Call, query: BlockQuery, page: Page = Page(order="asc"), order_by: OrderBy = "created_at"
) -> list[BlockJson]:
    where = await query.where(call.store, call.audience)
    found = await BLOCKS.page(call.store, page, where, order_by)
    within = {id: await scopes.find(call.store, id) for id in {block.scope_id for block in found} if id}
    return [
        {**block_json(block), "scope_agent_id": scope.agent_id}
        if (scope := within.get(block.scope_id or ""))
        else block_json(block)
        for block in found
    ]


@router.get("/blocks/count", users=True)
async def count_blocks(call: Call, query: BlockQuery) -> int:
    return await BLOCKS.count(call.store, await query.where(call.store, call.audience))


@router.get("/blocks/{block_id}", users=True)
async def retrieve_block(
    call: Call, block_id: BlockId, agent_id: str | None = None, scope_agent_id: str | None = None
) -> BlockJson:
    return block_json((await by_id(call, call.store, block_id, agent_id, scope_agent_id)).block)


@router.patch("/blocks/{block_id}", users=True)
async def update_block(
    call: Call, block_id: BlockId, body: BlockUpdate, agent_id: str | None = None, scope_agent_id: str | None = None
) -> BlockJson:
    async def work(tx: Tx) -> Block:
        return await change_block(call, tx, await by_id(call, tx, block_id, agent_id, scope_agent_id), body.applied_to)

    return block_json(await call.store.write(work))


@router.delete("/blocks/{block_id}")
async def delete_block(call: Call, block_id: BlockId) -> None:
    if source_id := (await BLOCKS.get(call.store, block_id)).source_id:
        raise Invalid(f"This is one scope's value of the block {source_id}. Empty it, or erase the user.")
    await deletion.delete_block(call.store, block_id)


@router.get("/blocks/{block_id}/agents", name="list_block_agents")
async def list_holders(
    call: Call, block_id: BlockId, page: Page, includes: Includes, order_by: OrderBy = "created_at"
) -> list[AgentJson]:
    await BLOCKS.get(call.store, block_id)
    where = await agents.where(call.store, AgentFilter(block_id=block_id, with_hidden=True))
    found = await agents.page(call.store, page, where, order_by)
    return await agents_json(call, found, includes.names(call))


@router.get("/agents/{agent_id}/core-memory", users=True)
async def retrieve_memory(call: Call, agent_id: AgentId) -> MemoryJson:
    agent = await AGENTS.get(call.store, agent_id)
    return memory_json(
        agent, encoded([block_json(block) for block in await visible_blocks(call, call.store, agent_id)])
    )


@router.get(_HELD, users=True)
async def list_held_blocks(
    call: Call,
    agent_id: AgentId,
    page: Page = Page(limit=100),
    order_by: OrderBy = "created_at",
    scope_agent_id: str | None = None,
) -> list[BlockJson]:
    if not call.audience and not call.caller.scope and not scope_agent_id:
        await AGENTS.get(call.store, agent_id)
        return [block_json(block) for block in await BLOCKS.page(call.store, page, blocks.held_by(agent_id), order_by)]
    held = await visible_blocks(call, call.store, agent_id, scope_agent_id)
    return [block_json(block) for block in page_of(held if page.order == "asc" else held[::-1], page)]


@router.get(_HELD + "/{block_label:path}", users=True)
async def retrieve_held_block(call: Call, agent_id: AgentId, block_label: str) -> BlockJson:
    return block_json((await by_label(call, call.store, agent_id, block_label)).block)


@router.patch(_HELD + "/{block_label:path}", users=True)
async def update_held_block(call: Call, agent_id: AgentId, block_label: str, body: BlockUpdate) -> BlockJson:
    async def work(tx: Tx) -> Block:
        return await change_block(call, tx, await by_label(call, tx, agent_id, block_label), body.applied_to)

    return block_json(await call.store.write(work))


@router.patch(_HELD + "/attach/{block_id}")
async def attach_block(call: Call, agent_id: AgentId, block_id: BlockId) -> AgentJson:
    async def work(tx: Tx) -> Agent:
        agent = await AGENTS.get(tx, agent_id)
        await blocks.attach(tx, agent_id, await BLOCKS.lock(tx, block_id))
        return agent

    return await agent_json(call, await call.store.write(work))


@router.patch(_HELD + "/detach/{block_id}")
async def detach_block(call: Call, agent_id: AgentId, block_id: BlockId) -> AgentJson:
    async def work(tx: Tx) -> Agent:
        agent = await AGENTS.get(tx, agent_id)
        if not await blocks.detach(tx, agent_id, block_id):
            raise NotFound(f"The agent doesn't hold the block {block_id}.")
        if agent.enable_sleeptime:
            await sync_helper(tx, agent, author=call.caller.name)
        return agent

    return await agent_json(call, await call.store.write(work))


@router.get("/tags/", sdk_iterates=False)
async def list_tags(
    call: Call,
    page: Page = Page(order="asc"),
    name: str | None = None,
    query_text: str | None = None,
    order_by: Literal["name"] = "name",
) -> list[str]:
    return await tag_store.page(call.store, page, name or query_text)
