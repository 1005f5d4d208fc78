"""Identities: an application's own users and organisations, each with its agents and blocks."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.routes.letta.agent_states import Include, Includes, agents_json
from scrubjay.api.routing import Call, Router
from scrubjay.domain.identities import Identity, IdentityType, Property
from scrubjay.domain.records import Value, new_id, now
from scrubjay.letta.agents import AgentJson
from scrubjay.letta.blocks import BlockJson, block_json
from scrubjay.letta.fields import MAX_ITEMS, Name, Names, given
from scrubjay.letta.identities import IdentityJson, identities_json
from scrubjay.store import identities
from scrubjay.store.agents import AGENTS
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx

router = Router("/v1")

Properties = Annotated[tuple[Property, ...], MAX_ITEMS]


class IdentityUpdate(Value, kw_only=True, frozen=True):
    identifier_key: Name | None = None
    name: Name | None = None
    identity_type: IdentityType | None = None
    agent_ids: Names | None = None
    block_ids: Names | None = None
    properties: Properties | None = None


class IdentityCreate(IdentityUpdate, kw_only=True, frozen=True):
    identifier_key: Name
    name: Name
    identity_type: IdentityType
    project_id: Annotated[str, Meta(max_length=100)] | None = None

    def blank(self) -> Identity:
        return Identity(id=new_id("identity"), **given(self, "identifier_key", "name", "identity_type", "project_id"))


async def _save(tx: Tx, identity: Identity, body: IdentityUpdate) -> IdentityJson:
    """Properties are merged by key. Lists of ids replace the old ones."""
    merged = {each.key: each for each in (*identity.properties, *(body.properties or ()))}
    changes = given(body, "identifier_key", "name", "identity_type")
    identity = replace(identity, **changes, properties=tuple(merged.values()), updated_at=now())
    await identities.save(tx, identity)
    if body.agent_ids is not None:
        await identities.put_members(tx, "agent", identity.id, body.agent_ids)
    if body.block_ids is not None:
        await identities.put_members(tx, "block", identity.id, body.block_ids)
    return (await identities_json(tx, [identity]))[0]


@router.post("/identities/")
async def create_identity(call: Call, body: IdentityCreate) -> IdentityJson:
    return await call.store.write(lambda tx: _save(tx, body.blank(), body))


@router.put("/identities/")
async def upsert_identity(call: Call, body: IdentityCreate) -> IdentityJson:
    """Changes the identity with this `identifier_key`, or makes it. Given properties replace the old ones."""

    async def work(tx: Tx) -> IdentityJson:
        found = await identities.with_key(tx, body.identifier_key, body.project_id)
        identity = await IDENTITIES.lock(tx, found.id) if found else body.blank()
        return await _save(tx, identity if body.properties is None else replace(identity, properties=()), body)

    return await call.store.write(work)


@router.get("/identities/")
async def list_identities(
    call: Call,
    page: Page,
    name: str | None = None,
    identifier_key: str | None = None,
    identity_type: IdentityType | None = None,
    project_id: str | None = None,
) -> list[IdentityJson]:
    where = identities.where(call.store, name, identifier_key, identity_type, project_id)
    return await identities_json(call.store, await IDENTITIES.page(call.store, page, where))


@router.get("/identities/count")
async def count_identities(call: Call) -> int:
    return await IDENTITIES.count(call.store)


@router.get("/identities/{identity_id}")
async def retrieve_identity(call: Call, identity_id: str) -> IdentityJson:
    return (await identities_json(call.store, [await IDENTITIES.get(call.store, identity_id)]))[0]


@router.patch("/identities/{identity_id}")
async def update_identity(call: Call, identity_id: str, body: IdentityUpdate) -> IdentityJson:
    async def work(tx: Tx) -> IdentityJson:
        return await _save(tx, await IDENTITIES.lock(tx, identity_id), body)

    return await call.store.write(work)


@router.put("/identities/{identity_id}/properties")
async def replace_identity_properties(call: Call, identity_id: str, body: Properties) -> IdentityJson:
    async def work(tx: Tx) -> IdentityJson:
        identity = replace(await IDENTITIES.lock(tx, identity_id), properties=())
        return await _save(tx, identity, IdentityUpdate(properties=body))

    return await call.store.write(work)


@router.delete("/identities/{identity_id}")
async def delete_identity(call: Call, identity_id: str) -> None:
    """Its agents and blocks stay."""
    await call.store.write(lambda tx: IDENTITIES.delete(tx, identity_id))


@router.get("/identities/{identity_id}/agents")
async def list_identity_agents(
    call: Call, identity_id: str, page: Page, include: tuple[Include, ...] = ()
) -> list[AgentJson]:
    found = await AGENTS.page(call.store, page, await identities.linked_to(call.store, "agent", identity_id))
    return await agents_json(call, found, Includes(include).names(call))


@router.get("/identities/{identity_id}/blocks")
async def list_identity_blocks(call: Call, identity_id: str, page: Page) -> list[BlockJson]:
    found = await BLOCKS.page(call.store, page, await identities.linked_to(call.store, "block", identity_id))
    return [block_json(block) for block in found]


@router.patch("/agents/{agent_id}/identities/attach/{identity_id}")
async def attach_identity_to_agent(call: Call, agent_id: str, identity_id: str) -> None:
    await call.store.write(lambda tx: identities.link(tx, "agent", agent_id, identity_id))


@router.patch("/agents/{agent_id}/identities/detach/{identity_id}")
async def detach_identity_from_agent(call: Call, agent_id: str, identity_id: str) -> None:
    await call.store.write(lambda tx: identities.unlink(tx, "agent", agent_id, identity_id))


@router.patch("/blocks/{block_id}/identities/attach/{identity_id}")
async def attach_identity_to_block(call: Call, block_id: str, identity_id: str) -> BlockJson:
    await call.store.write(lambda tx: identities.link(tx, "block", block_id, identity_id))
    return block_json(await BLOCKS.get(call.store, block_id))


@router.patch("/blocks/{block_id}/identities/detach/{identity_id}")
async def detach_identity_from_block(call: Call, block_id: str, identity_id: str) -> BlockJson:
    await call.store.write(lambda tx: identities.unlink(tx, "block", block_id, identity_id))
    return block_json(await BLOCKS.get(call.store, block_id))
