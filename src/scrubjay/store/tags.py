"""The tags of agents and blocks."""

from collections.abc import Iterable, Sequence
from typing import Literal

from scrubjay.store.paging import Page, Where, bounds, read
from scrubjay.store.sql import Sql, Tx, marks

Owner = Literal["agent", "block"]


async def add(tx: Tx, owner: Owner, id: str, tags: Iterable[str]) -> None:
    if rows := [(id, tag, tx.project) for tag in set(tags)]:
        await tx.many(f"INSERT INTO {owner}_tags ({owner}_id, tag, project) VALUES (?, ?, ?)", rows)


async def put(tx: Tx, owner: Owner, id: str, tags: Iterable[str]) -> None:
    await tx.rows(f"DELETE FROM {owner}_tags WHERE {owner}_id = ?", id)
    await add(tx, owner, id, tags)


async def require(sql: Sql, where: Where, owner: Owner, tags: Sequence[str], match_all: bool) -> None:
    """Narrows `where` to the rows with any of the tags, or with all of them."""
    for some in [[tag] for tag in tags] if match_all else [tags] if tags else []:
        condition = f"project = ? AND tag IN ({marks(some)})"
        await where.linked(sql, f"{owner}_tags", f"{owner}_id", condition, sql.project, *some)


async def _in_use(sql: Sql, owner: Owner, page: Page, containing: str | None) -> list[str]:
    """Hops from each tag to the next, so a tag that a million rows have costs no more than a rare one."""
    pick, onward = ("min", ">") if page.order == "asc" else ("max", "<")
    start, wanted = Where("project = ?", sql.project), Where("tag IS NOT NULL").contains("tag", containing)
    for cursor, comparison in bounds(page):
        (start if comparison == onward else wanted).add(f"tag {comparison} ?", cursor)
    query = (
        f"WITH RECURSIVE hop (tag) AS (SELECT {pick}(tag) FROM {owner}_tags WHERE {start} UNION ALL"
        f" SELECT (SELECT {pick}(t.tag) FROM {owner}_tags t WHERE t.project = ? AND t.tag {onward} hop.tag)"
        f" FROM hop WHERE hop.tag IS NOT NULL) SELECT tag FROM hop WHERE {wanted} LIMIT ?"
    )
    return [row[0] for row in await read(sql, query, *start.args, sql.project, *wanted.args, page.limit, slow=True)]


async def page(sql: Sql, page: Page, containing: str | None) -> list[str]:
    """Tags in use, by name. The cursors are tags too."""
    found = {*await _in_use(sql, "agent", page, containing), *await _in_use(sql, "block", page, containing)}
    return sorted(found, reverse=page.order == "desc")[: page.limit]
