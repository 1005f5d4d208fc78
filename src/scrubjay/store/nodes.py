"""Queries with which a node keeps its lease and looks, in every project, for work that nobody is doing."""

from collections.abc import Sequence

from scrubjay.store.sql import Row, Sql, Tx

# Only PostgreSQL has leases, and they follow its clock, not the nodes'.
_NOW = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)"


async def renew_lease(tx: Tx, node: str, seconds: float) -> None:
    await tx.rows(
        f"INSERT INTO nodes (id, lease_until) VALUES (?, {_NOW} + ?)"
        " ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until",
        node,
        int(seconds * 1e6),
    )


async def end_lease(tx: Tx, node: str) -> None:
    await tx.rows(f"DELETE FROM nodes WHERE id = ? OR lease_until < {_NOW}", node)


async def held_by(sql: Sql, node: str) -> Sequence[Row]:
    """Project, conversation, run and node of each run that the node holds."""
    return await sql.rows("SELECT project, conversation_id, run_id, node FROM queue WHERE node = ?", node)


async def orphans(sql: Sql, node: str) -> Sequence[Row]:
    """The same for runs whose node is gone. On SQLite, that is every node but the file's present owner."""
    query = "SELECT project, conversation_id, run_id, node FROM queue WHERE node <> ?"
    if sql.dialect == "postgres":
        query += f" AND node NOT IN (SELECT id FROM nodes WHERE lease_until > {_NOW})"
    return await sql.rows(query, node)


async def stalled_conversations(sql: Sql) -> Sequence[Row]:
    """Project and id of each conversation in which runs wait and none is running."""
    return await sql.rows("SELECT project, conversation_id FROM queue GROUP BY 1, 2 HAVING count(node) = 0")


async def expired_approvals(sql: Sql, now: int) -> Sequence[Row]:
    return await sql.rows("SELECT project, id FROM conversations WHERE approval_expires_at <= ?", now)


async def ping(sql: Sql) -> None:
    """Raises if the database doesn't answer."""
    await sql.rows("SELECT 1 FROM scrubjay_migrations LIMIT 1")
