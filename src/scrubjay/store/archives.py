"""Queries on archives and passages."""

from collections.abc import Sequence
from typing import Literal

from scrubjay.domain.archives import Archive, Passage, Readable
from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.store.paging import Page, Where, json_field
from scrubjay.store.sql import Sql, Tx, batches, in_batch, marks, value
from scrubjay.store.table import Table

_DELETE_BATCH = 25  # passages in one commit: wiping one from the full-text index takes milliseconds
UNMERGED = "merged_into IS NULL"  # the others are kept only so that their merge can be undone

ARCHIVES = Table("archives", Archive, "Archive", {"name": lambda a: a.name}, fixed={"scope_id": lambda a: a.scope_id})
PASSAGES = Table("passages", Passage, "Passage", {"archive_id": lambda p: p.archive_id, "file_id": lambda p: p.file_id})


async def of_agent(sql: Sql, agent_id: str) -> Archive | None:
    return await ARCHIVES.first(sql, "id IN (SELECT archive_id FROM agent_archives WHERE agent_id = ?)", agent_id)


async def of_scopes(sql: Sql, agent_id: str) -> list[Archive]:
    """The archives of all the agent's scopes but the owner's."""
    return await ARCHIVES.select(sql, "scope_id IN (SELECT id FROM scopes WHERE agent_id = ?)", agent_id)


async def attach(tx: Tx, agent_id: str, archive_id: str) -> None:
    if await value(tx, "SELECT scope_id FROM archives WHERE id = ?", archive_id):
        raise Invalid(f"{archive_id} is private to one user, group or conversation, so it can't be attached.")
    await tx.rows("INSERT INTO agent_archives VALUES (?, ?) ON CONFLICT DO NOTHING", agent_id, archive_id)
    held = await value(tx, "SELECT archive_id FROM agent_archives WHERE agent_id = ?", agent_id)
    if held != archive_id:
        raise Conflict(f"An agent can have one archive, and this one has {held}. Detach that first.")


async def detach(tx: Tx, agent_id: str, archive_id: str) -> None:
    await tx.rows("DELETE FROM agent_archives WHERE agent_id = ? AND archive_id = ?", agent_id, archive_id)


async def holders(sql: Sql, archive_id: str) -> list[str]:
    return [id for (id,) in await sql.rows("SELECT agent_id FROM agent_archives WHERE archive_id = ?", archive_id)]


async def page(sql: Sql, page: Page, name: str | None, agent_id: str | None) -> list[Archive]:
    where = Where("scope_id IS NULL").equal(name=name)
    if agent_id:
        where.narrow("id IN (SELECT archive_id FROM agent_archives WHERE agent_id = ?)", agent_id)
    return await ARCHIVES.page(sql, page, where)


async def insert_passages(tx: Tx, passages: Sequence[Passage]) -> list[int]:
    """Returns their `seq` values."""
    await PASSAGES.insert_many(tx, passages)
    seqs: dict[str, int] = {}
    for ids in batches([passage.id for passage in passages]):
        rows = await tx.rows(f"SELECT id, seq FROM passages WHERE id IN ({marks(ids)})", *ids)
        seqs |= {row[0]: row[1] for row in rows}
    tags = [(seqs[passage.id], tag) for passage in passages for tag in set(passage.tags)]
    await tx.many("INSERT INTO passage_tags VALUES (?, ?)", tags)
    return [seqs[passage.id] for passage in passages]


async def update_passage(tx: Tx, passage: Passage) -> None:
    """It leaves the search index alone."""
    await PASSAGES.update(tx, passage)
    await tx.rows("DELETE FROM passage_tags WHERE passage_seq = (SELECT seq FROM passages WHERE id = ?)", passage.id)
    await tx.many(
        "INSERT INTO passage_tags SELECT seq, CAST(? AS TEXT) FROM passages WHERE id = ? ON CONFLICT DO NOTHING",
        [(tag, passage.id) for tag in passage.tags],
    )


async def seq_of(sql: Sql, passage_id: str) -> int:
    return int(await value(sql, "SELECT seq FROM passages WHERE id = ?", passage_id))


def _listed(sql: Sql, within: Readable) -> Where:
    where = Where(UNMERGED).narrow(f"archive_id IN ({marks(within.archive_ids)})", *within.archive_ids)
    if within.public:
        private = json_field(sql, "private")
        where.scan(f"{private} IS NULL OR archive_id NOT IN ({marks(within.public)})", *within.public)
    return where


async def page_readable(sql: Sql, within: Readable, page: Page, containing_text: str | None = None) -> list[Passage]:
    if not within.archive_ids:
        return []
    return await PASSAGES.page(sql, page, _listed(sql, within).contains(json_field(sql, "text"), containing_text))


async def page_passages(sql: Sql, archive_id: str, page: Page, containing_text: str | None = None) -> list[Passage]:
    return await page_readable(sql, Readable((archive_id,)), page, containing_text)


async def count_passages(sql: Sql, archive_id: str) -> int:
    """Also those that a merge hides."""
    return await PASSAGES.count(sql, Where().equal(archive_id=archive_id))


async def count_readable(sql: Sql, within: Readable) -> int:
    return await PASSAGES.count(sql, _listed(sql, within)) if within.archive_ids else 0


async def delete_passage_batch(tx: Tx, owner: Literal["archive", "file", "folder"], id: str) -> bool:
    """Deletes a batch of the owner's passages, and returns whether more may be left."""
    condition = "file_id IN (SELECT id FROM files WHERE folder_id = ?)" if owner == "folder" else f"{owner}_id = ?"
    batch = in_batch(tx, f"SELECT seq FROM passages WHERE {condition} LIMIT {_DELETE_BATCH}")
    return len(await tx.rows(f"DELETE FROM passages WHERE seq {batch} RETURNING 1", id)) == _DELETE_BATCH
