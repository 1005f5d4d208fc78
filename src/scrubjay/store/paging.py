"""Paging, written once for every list."""

from collections.abc import Sequence
from typing import Any, Literal

from scrubjay.domain.errors import NotFound
from scrubjay.domain.records import Value
from scrubjay.store.sql import Sql


class Page(Value, frozen=True):
    """`after` and `before` are ids, follow the sort order, and are left out."""

    after: str | None = None
    before: str | None = None
    limit: int = 50
    order: Literal["asc", "desc"] = "desc"


class Where:
    """Conditions joined by AND, with their arguments."""

    def __init__(self, clause: str | None = None, *args: Any) -> None:
        self.clauses = [clause] if clause else []
        self.args = list(args)

    def add(self, clause: str, *args: Any) -> "Where":
        self.clauses.append(clause)
        self.args += args
        return self

    def equal(self, **columns: Any) -> "Where":
        """Adds `column = value` for each value that is not None."""
        for column, wanted in columns.items():
            if wanted is not None:
                self.add(f"{column} = ?", wanted)
        return self

    def __str__(self) -> str:
        return " AND ".join(f"({clause})" for clause in self.clauses) or "1 = 1"


async def locate(sql: Sql, table: str, cursor: str, sort: str = "created_at") -> tuple[Any, int]:
    """A cursor's place in the order. A deleted row keeps its place, so a client can delete while it pages."""
    rows = await sql.rows(f"SELECT {sort}, seq FROM {table} WHERE id = ? AND project = ?", cursor, sql.project)
    if not rows and sort == "created_at":
        rows = await sql.rows(
            "SELECT created_at, seq FROM tombstones WHERE id = ? AND project = ?", cursor, sql.project
        )
    if not rows:
        raise NotFound(f"The cursor {cursor} names nothing in this list.")
    return rows[0][0], rows[0][1]


async def page_rows(sql: Sql, table: str, columns: str, page: Page, where: Where, sort: str) -> Sequence[Sequence[Any]]:
    """One page, ordered by `sort` and then by insertion, so that equal values never make pages overlap."""
    bounds = Where("project = ?", sql.project)
    later, earlier = (">", "<") if page.order == "asc" else ("<", ">")
    for cursor, comparison in ((page.after, later), (page.before, earlier)):
        if cursor:
            bounds.add(f"({sort}, seq) {comparison} (?, ?)", *await locate(sql, table, cursor, sort))
    order = f"{sort} {page.order}, seq {page.order}"
    query = f"SELECT {columns} FROM {table} WHERE {bounds} AND {where} ORDER BY {order} LIMIT ?"
    return await sql.rows(query, *bounds.args, *where.args, page.limit)
