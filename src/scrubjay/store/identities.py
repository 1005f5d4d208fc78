"""Queries on identities, and on the agents and blocks that they name."""

from collections import defaultdict
from collections.abc import Sequence

from scrubjay.domain.identities import Identity
from scrubjay.store.agents import AGENTS
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.paging import Where, json_field
from scrubjay.store.sql import Sql, Tx, batches, marks, unique
from scrubjay.store.table import Table
from scrubjay.store.tags import Owner

IDENTITIES = Table(
    "identities",
    Identity,
    "Identity",
    {"identifier_key": lambda i: i.identifier_key, "project_label": lambda i: i.project_id or ""},
)


async def with_key(sql: Sql, key: str, project_id: str | None) -> Identity | None:
    return await IDENTITIES.first(sql, "identifier_key = ? AND project_label = ?", key, project_id or "")


async def save(tx: Tx, identity: Identity) -> None:
    with unique(f"An identity already has the identifier_key {identity.identifier_key!r}."):
        await IDENTITIES.upsert(tx, identity)


def where(sql: Sql, name: str | None, key: str | None, identity_type: str | None, project_id: str | None) -> Where:
    found = Where().equal(identifier_key=key, project_label=project_id)
    return found.contains(json_field(sql, "name"), name).matches(json_field(sql, "identity_type"), identity_type)


async def link(tx: Tx, owner: Owner, owner_id: str, identity_id: str) -> None:
    await _check(tx, owner, owner_id, identity_id)
    await tx.rows(f"INSERT INTO {owner}_identities VALUES (?, ?) ON CONFLICT DO NOTHING", owner_id, identity_id)


async def unlink(tx: Tx, owner: Owner, owner_id: str, identity_id: str) -> None:
    await _check(tx, owner, owner_id, identity_id)
    await tx.rows(f"DELETE FROM {owner}_identities WHERE {owner}_id = ? AND identity_id = ?", owner_id, identity_id)


async def _check(sql: Sql, owner: Owner, owner_id: str, identity_id: str) -> None:
    await (AGENTS.get(sql, owner_id) if owner == "agent" else BLOCKS.get(sql, owner_id))
    await IDENTITIES.get(sql, identity_id)


async def put_members(tx: Tx, owner: Owner, identity_id: str, owner_ids: Sequence[str]) -> None:
    await tx.rows(f"DELETE FROM {owner}_identities WHERE identity_id = ?", identity_id)
    for owner_id in owner_ids:
        await link(tx, owner, owner_id, identity_id)


async def put_for_agent(tx: Tx, agent_id: str, identity_ids: Sequence[str]) -> None:
    await tx.rows("DELETE FROM agent_identities WHERE agent_id = ?", agent_id)
    for identity_id in identity_ids:
        await link(tx, "agent", agent_id, identity_id)


async def members(sql: Sql, owner: Owner, identity_ids: Sequence[str]) -> dict[str, list[str]]:
    return await _pairs(sql, owner, "identity_id", f"{owner}_id", identity_ids)


async def ids_of(sql: Sql, owner: Owner, owner_ids: Sequence[str]) -> dict[str, list[str]]:
    return await _pairs(sql, owner, f"{owner}_id", "identity_id", owner_ids)


async def _pairs(sql: Sql, owner: Owner, given: str, wanted: str, ids: Sequence[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for some in batches(ids):
        query = f"SELECT {given}, {wanted} FROM {owner}_identities WHERE {given} IN ({marks(some)}) ORDER BY {wanted}"
        for key, id in await sql.rows(query, *some):
            found[key].append(id)
    return found


async def require(sql: Sql, where: Where, owner: Owner, identity_id: str | None, keys: Sequence[str] = ()) -> Where:
    """Narrows `where` to the agents or blocks of that identity, and of one with any of those keys."""
    links, column = f"{owner}_identities", f"{owner}_id"
    if identity_id:
        await where.linked(sql, links, column, "identity_id = ?", identity_id)
    if keys:
        keyed = f"SELECT i.id FROM identities i WHERE i.project = ? AND i.identifier_key IN ({marks(keys)})"
        await where.linked(sql, links, column, f"identity_id IN ({keyed})", sql.project, *keys)
    return where


async def linked_to(sql: Sql, owner: Owner, identity_id: str) -> Where:
    """The filter for the identity's agents or blocks."""
    return await require(sql, Where(), owner, (await IDENTITIES.get(sql, identity_id)).id)
