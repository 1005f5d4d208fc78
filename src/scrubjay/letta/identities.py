"""Identities in Letta's shape."""

from collections.abc import Sequence

from scrubjay.domain.identities import Identity
from scrubjay.domain.records import Json, fields_of
from scrubjay.store import identities
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.sql import Sql


async def identities_json(sql: Sql, found: Sequence[Identity]) -> list[Json]:
    ids = [identity.id for identity in found]
    agents, blocks = await identities.members(sql, "agent", ids), await identities.members(sql, "block", ids)
    names = ("id", "identifier_key", "name", "identity_type", "project_id", "properties", "created_at")
    return [fields_of(each, *names) | {"agent_ids": agents[each.id], "block_ids": blocks[each.id]} for each in found]


async def identities_of_agents(sql: Sql, agent_ids: Sequence[str]) -> dict[str, list[Json]]:
    held = await identities.ids_of(sql, "agent", agent_ids)
    found = await IDENTITIES.by_ids(sql, {id for ids in held.values() for id in ids})
    shown = {each["id"]: each for each in await identities_json(sql, list(found.values()))}
    return {agent_id: [shown[id] for id in ids if id in shown] for agent_id, ids in held.items()}
