"""Queries on pairings: people's requests to use a channel, and their permission to."""

from datetime import datetime

from scrubjay.domain.deliveries import Pairing
from scrubjay.domain.records import micros
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql, Tx
from scrubjay.store.table import Table

PAIRINGS = Table(
    "pairings",
    Pairing,
    "Pairing",
    {
        "channel": lambda p: p.channel,
        "sender_id": lambda p: p.sender_id,
        "code": lambda p: p.code,
        "owner": lambda p: int(p.owner),
        "expires_at": lambda p: micros(p.expires_at) if p.expires_at else None,
    },
)


async def pairing_of(sql: Sql, channel: str, sender_id: str) -> Pairing | None:
    return await PAIRINGS.first(sql, "channel = ? AND sender_id = ?", channel, sender_id)


async def paired_senders(sql: Sql, channel: str) -> list[str]:
    return [pairing.sender_id for pairing in await PAIRINGS.select(sql, "channel = ? AND expires_at IS NULL", channel)]


async def owner_pairings(sql: Sql) -> list[Pairing]:
    return await PAIRINGS.select(sql, "owner = 1")


async def drop_expired_pairings(tx: Tx, now: datetime) -> None:
    await tx.rows("DELETE FROM pairings WHERE project = ? AND expires_at <= ?", tx.project, micros(now))


async def page_pairings(sql: Sql, page: Page, channel: str | None, now: datetime) -> list[Pairing]:
    """Approved pairings, and requests that have not expired."""
    where = Where("expires_at IS NULL OR expires_at > ?", micros(now))
    return await PAIRINGS.page(sql, page, where.equal(channel=channel))


async def count_pending_pairings(sql: Sql, channel: str) -> int:
    return await PAIRINGS.count(sql, Where("channel = ? AND expires_at IS NOT NULL", channel))


async def lock_pairings(tx: Tx, code: str, now: datetime) -> list[Pairing]:
    """Approved, or not expired."""
    where = "code = ? AND (expires_at IS NULL OR expires_at > ?)"
    return await PAIRINGS.select(tx, where, code, micros(now), tail=tx.for_update)
