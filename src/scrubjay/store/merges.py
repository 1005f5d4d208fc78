"""Queries on merges, and on the passages that they hide."""

from collections.abc import Sequence

from scrubjay.domain.archives import Passage
from scrubjay.domain.merges import Merge
from scrubjay.store.archives import PASSAGES, UNMERGED
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql, Tx, value
from scrubjay.store.table import Table

MERGES = Table("merges", Merge, "Merge", {"archive_id": lambda m: m.archive_id, "passage_id": lambda m: m.passage_id})


async def lock_listed(tx: Tx, archive_id: str, id: str) -> Passage:
    """A passage of the archive that no merge has hidden."""
    listed = f"id = ? AND archive_id = ? AND {UNMERGED}"
    if found := await PASSAGES.select(tx, listed, id, archive_id, tail=tx.for_update):
        return found[0]
    raise PASSAGES.missing(id)


async def hide(tx: Tx, ids: Sequence[str], into: str) -> None:
    await tx.many("UPDATE passages SET merged_into = ? WHERE id = ?", [(into, id) for id in ids])


async def reveal(tx: Tx, id: str) -> int | None:
    """Returns the passage's `seq`, or None if it has been deleted."""
    seq: int | None = await value(tx, "UPDATE passages SET merged_into = NULL WHERE id = ? RETURNING seq", id)
    return seq


async def hidden_in(sql: Sql, archive_id: str) -> list[Passage]:
    return await PASSAGES.select(sql, "merged_into IN (SELECT passage_id FROM merges WHERE archive_id = ?)", archive_id)


async def newest(sql: Sql, passage_id: str) -> Merge | None:
    return await MERGES.first(sql, "passage_id = ?", passage_id, order="seq DESC")


async def page(sql: Sql, archive_id: str, page: Page) -> list[Merge]:
    return await MERGES.page(sql, page, Where().narrow("archive_id = ?", archive_id))
