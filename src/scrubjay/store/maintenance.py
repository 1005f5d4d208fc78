"""Queries over every project: how much work there is, and what has outlived its use."""

from scrubjay.domain.records import micros, now
from scrubjay.store.sql import Sql, Tx, in_batch, value

BATCH = 1000

_LOAD = """
    SELECT count(node), count(*) - count(node), min((SELECT created_at FROM runs WHERE runs.id = queue.run_id)),
        (SELECT count(*) FROM outbox WHERE due_at IS NOT NULL)
    FROM queue
"""


async def load(sql: Sql) -> dict[str, float]:
    ((running, waiting, oldest, deliveries),) = await sql.rows(_LOAD)
    moment = micros(now())
    shared = sql.dialect == "postgres"
    return {
        "runs_running": running,
        "runs_waiting": waiting,
        "oldest_run_seconds": max(0, moment - (oldest or moment)) / 1e6,
        "deliveries_waiting": deliveries,
        "nodes": await value(sql, "SELECT count(*) FROM nodes WHERE lease_until > ?", moment) if shared else 1,
    }


async def drop_events(tx: Tx, before: int) -> int:
    """Drops a batch of the streams that ended before that time. A stream goes whole, so no replay has a gap."""
    expired = f"""
        SELECT run_id FROM run_events e WHERE created_at < ?1
        AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.run_id = e.run_id)
        AND NOT EXISTS (SELECT 1 FROM run_events later WHERE later.run_id = e.run_id AND later.created_at >= ?1)
        LIMIT {BATCH}
    """
    return len(await tx.rows(f"DELETE FROM run_events WHERE run_id {in_batch(tx, expired)} RETURNING 1", before))


async def drop_tokens(tx: Tx, before: int) -> int:
    expired = in_batch(tx, f"SELECT id FROM access_tokens WHERE expires_at < ? LIMIT {BATCH}")
    return len(await tx.rows(f"DELETE FROM access_tokens WHERE id {expired} RETURNING 1", before))
