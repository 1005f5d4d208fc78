"""Queries on facts."""

from collections.abc import Sequence

from scrubjay.domain.facts import Fact
from scrubjay.domain.records import micros
from scrubjay.store.paging import Page, Where, json_field
from scrubjay.store.sql import Sql, Tx, batches, marks
from scrubjay.store.table import Table

FACTS = Table(
    "facts",
    Fact,
    "Fact",
    {
        "valid_to": lambda f: f.valid_to and micros(f.valid_to),
        "deleted": lambda f: int(f.deleted),
    },
    fixed={
        "scope_id": lambda f: f.scope_id,
        "message_id": lambda f: f.message_id,
        "valid_from": lambda f: micros(f.valid_from),
    },
)


async def of_scopes(sql: Sql, scope_ids: Sequence[str], limit: int = 2**31 - 1) -> list[Fact]:
    """The newest, oldest first: current, superseded and deleted."""
    tail = f"ORDER BY valid_from DESC, seq DESC LIMIT {limit}"
    return (await FACTS.select(sql, f"scope_id IN ({marks(scope_ids)})", *scope_ids, tail=tail))[::-1]


async def of_messages(sql: Sql, message_ids: Sequence[str]) -> list[Fact]:
    return [f for ids in batches(message_ids) for f in await FACTS.select(sql, f"message_id IN ({marks(ids)})", *ids)]


async def replaced_by(sql: Sql, fact: Fact) -> list[Fact]:
    where = f"scope_id = ? AND valid_to IS NOT NULL AND {json_field(sql, 'replaced_by')} = ?"
    return await FACTS.select(sql, where, fact.scope_id, fact.id)


async def page(sql: Sql, scope_ids: Sequence[str], wanted: Page, *, superseded: bool) -> list[Fact]:
    where = Where("deleted = 0" if superseded else "deleted = 0 AND valid_to IS NULL")
    return await FACTS.page(sql, wanted, where.narrow(f"scope_id IN ({marks(scope_ids)})", *scope_ids), "valid_from")


async def delete_of_message(tx: Tx, message_id: str) -> None:
    await tx.rows("DELETE FROM facts WHERE message_id = ?", message_id)
