"""Identities in Letta's shape."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from scrubjay.domain.identities import Identity, IdentityType, Property
from scrubjay.store import identities
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.sql import Sql


class IdentityJson(TypedDict):
    id: str
    identifier_key: str
    name: str
    identity_type: IdentityType
    project_id: str | None
    properties: Sequence[Property]
    created_at: datetime
    agent_ids: Sequence[str]
    block_ids: Sequence[str]


async def identities_json(sql: Sql, found: Sequence[Identity]) -> list[IdentityJson]:
    ids = [identity.id for identity in found]
    agents, blocks = await identities.members(sql, "agent", ids), await identities.members(sql, "block", ids)
    return [
        {
            "id": each.id,
            "identifier_key": each.identifier_key,
            "name": each.name,
            "identity_type": each.identity_type,
            "project_id": each.project_id,
            "properties": each.properties,
            "created_at": each.created_at,
            "agent_ids": agents[each.id],
            "block_ids": blocks[each.id],
        }
        for each in found
    ]


async def identities_of_agents(sql: Sql, agent_ids: Sequence[str]) -> dict[str, list[IdentityJson]]:
    held = await identities.ids_of(sql, "agent", agent_ids)
    found = await IDENTITIES.by_ids(sql, {id for ids in held.values() for id in ids})
    shown = {each["id"]: each for each in await identities_json(sql, list(found.values()))}
    return {agent_id: [shown[id] for id in ids if id in shown] for agent_id, ids in held.items()}
