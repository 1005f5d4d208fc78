"""Queries on the search index's partitions, and on the messages that wait to be indexed.

A partition holds one scope's messages, one archive, one folder or a project's tools. Its table is `search_scopes`.
"""

from collections.abc import Sequence
from datetime import datetime

from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros, now
from scrubjay.domain.search import Kind, Partition
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql, Tx, batches, marks

_COLUMNS = ", ".join(Partition._fields)
_SELECT = f"SELECT {_COLUMNS} FROM search_scopes"


async def find(sql: Sql, kind: Kind, owners: Sequence[str] | None) -> list[Partition]:
    """The partitions of those owners, or with None all of the project's."""
    query = f"{_SELECT} WHERE project = ? AND kind = ?"
    if owners is None:
        return [Partition(*row) for row in await sql.rows(query, sql.project, kind)]
    return [
        Partition(*row)
        for some in batches(owners)
        for row in await sql.rows(f"{query} AND owner IN ({marks(some)})", sql.project, kind, *some)
    ]


async def lock(tx: Tx, kind: Kind, owner: str, model: str) -> Partition:
    """That owner's partition, made if need be. If it was embedded by another model, it starts again."""
    query = f"{_SELECT} WHERE project = ? AND kind = ? AND owner = ?{tx.for_update}"
    if not (rows := await tx.rows(query, tx.project, kind, owner)):
        parent = owner.partition("-")[0] if kind == "messages" else kind  # the owner's scope goes with its agent
        await tx.rows(
            "INSERT INTO search_scopes (project, kind, owner, model, agent_id, scope_id, archive_id, folder_id)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(tx.project, kind, owner, model),
            *(owner if parent == each else None for each in ("agent", "scope", "archive", "folder")),
        )
        rows = await tx.rows(query, tx.project, kind, owner)
    partition = Partition(*rows[0])
    if partition.model == model:
        return partition
    await set_model(tx, kind, owner, model)
    return partition._replace(model=model, embedded=0, generation=partition.generation + 1)


async def set_model(tx: Tx, kind: Kind, owner: str, model: str) -> None:
    """Vectors past `embedded` are never read, so the old ones can stay until they are overwritten."""
    await tx.rows(
        "UPDATE search_scopes SET model = ?1, embedded = 0, generation = generation + 1"
        " WHERE project = ?2 AND kind = ?3 AND owner = ?4 AND model != ?1",
        *(model, tx.project, kind, owner),
    )


async def set_messages_model(tx: Tx, agent_id: str, model: str) -> None:
    """For the messages of all the agent's scopes."""
    await set_model(tx, "messages", agent_id, model)
    await tx.rows(
        "UPDATE search_scopes SET model = ?1, embedded = 0, generation = generation + 1"
        " WHERE scope_id IN (SELECT id FROM scopes WHERE agent_id = ?2) AND model != ?1",
        *(model, agent_id),
    )


async def backlog_owners(sql: Sql, limit: int) -> list[tuple[str, str]]:
    """The project and id of scopes, in any project, that have messages to index."""
    query = "SELECT DISTINCT project, scope_id FROM (SELECT project, scope_id FROM unindexed_messages LIMIT ?) q"
    return [(project, scope_id) for project, scope_id in await sql.rows(query, limit)]


async def backlog(sql: Sql, scope_ids: Sequence[str] | None) -> list[tuple[str, int]]:
    """How many messages wait, for each of those scopes or with None of the project's."""
    chosen = "" if scope_ids is None else f"AND scope_id IN ({marks(scope_ids)})"
    query = f"SELECT scope_id, count(*) FROM unindexed_messages WHERE project = ? {chosen} GROUP BY 1"
    return [(owner, waiting) for owner, waiting in await sql.rows(query, sql.project, *scope_ids or ())]


async def take_backlog(tx: Tx, scope_id: str, limit: int) -> list[tuple[int, Message]]:
    """Removes the scope's oldest waiting messages from the queue. Those that were deleted meanwhile are left out."""
    # A range, not `in_batch`: if PostgreSQL scans the queue, it then compares each row with one number.
    taken = await tx.rows(
        "DELETE FROM unindexed_messages WHERE scope_id = ?1 AND message_seq <= (SELECT max(message_seq) FROM"
        " (SELECT message_seq FROM unindexed_messages WHERE scope_id = ?1 ORDER BY message_seq LIMIT ?2) oldest)"
        " RETURNING message_seq",
        *(scope_id, limit),
    )
    seqs = [seq for (seq,) in taken]
    rows = await tx.rows(f"SELECT data, seq FROM messages WHERE seq IN ({marks(seqs)}) ORDER BY seq", *seqs)
    return [(row[1], MESSAGES.load(tx, row)) for row in rows]


async def stale(sql: Sql, limit: int) -> list[Partition]:
    """Partitions, in any project, with entries whose terms must be made again."""
    return [Partition(*row) for row in await sql.rows(f"{_SELECT} WHERE stale > 0 LIMIT ?", limit)]


async def by_seqs(sql: Sql, seqs: Sequence[int]) -> list[Partition]:
    return [Partition(*row) for row in await sql.rows(f"{_SELECT} WHERE seq IN ({marks(seqs)}) ORDER BY seq", *seqs)]


async def lagging(sql: Sql, *, local: bool, without: Sequence[str], limit: int) -> list[Partition]:
    """Partitions, in any project, that are worth embedding unasked: a few messages don't justify loading a model."""
    rows = await sql.rows(
        f"{_SELECT} WHERE embedded < size AND (model != '' OR kind != 'messages' OR size - embedded >= 32)"
        f" AND model {'>=' if local else '>'} '' {f'AND model NOT IN ({marks(without)})' if without else ''}"
        " AND leased_until < ? LIMIT ?",
        *(*without, micros(now()), limit),
    )
    return [Partition(*row) for row in rows]


async def lease(tx: Tx, partition: Partition, until: datetime) -> bool:
    """Keeps other nodes from paying for the same vectors. Nothing breaks if it runs out."""
    query = "UPDATE search_scopes SET leased_until = ? WHERE seq = ? AND leased_until < ?"
    return await tx.change(query, micros(until), partition.seq, micros(now()))


async def advance(tx: Tx, partition: Partition, embedded: int, made_by: str) -> bool:
    """False if the partition has moved on since it was read."""
    query = (
        "UPDATE search_scopes SET embedded = ?, made_by = ?, leased_until = 0"
        " WHERE seq = ? AND generation = ? AND embedded = ?"
    )
    return await tx.change(query, embedded, made_by, partition.seq, partition.generation, partition.embedded)


async def restart(tx: Tx, partition: Partition) -> None:
    await tx.rows(
        "UPDATE search_scopes SET embedded = 0, leased_until = 0, generation = generation + 1"
        " WHERE seq = ? AND generation = ?",
        *(partition.seq, partition.generation),
    )


async def outdated(sql: Sql, local_model: str) -> list[Partition]:
    """Partitions, in any project, that hold vectors of a local model other than this one."""
    query = f"{_SELECT} WHERE model = '' AND embedded > 0 AND substr(made_by, 1, {len(local_model) + 1}) != ?"
    return [Partition(*row) for row in await sql.rows(query, f"{local_model}:")]
