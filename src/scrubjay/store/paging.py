"""Paging, written once for every list."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from scrubjay.domain.errors import Malformed, NotFound
from scrubjay.domain.records import Record, Value
from scrubjay.store.sql import IN_PROJECT, Row, Sql, Store, containing, marks

R = TypeVar("R", bound=Record)

# Up to this many rows are quicker to fetch by id and sort than to meet while walking the list in order.
_FEW = 500
MAX_PAGE_ITEMS = 1000  # that a client gets, whatever it asks for
MAX_SEARCH_CHARS = 1000
_MAX_FOLDS = 64  # more than an alphabet has; each one nests the query deeper


class Page(Value, frozen=True):
    """`after` and `before` are ids, follow the sort order, and are left out."""

    after: str | None = None
    before: str | None = None
    limit: Annotated[int, Meta(ge=0, le=1_000_000)] = 50
    order: Literal["asc", "desc"] = "desc"


def _folds(text: str) -> dict[str, str]:
    """The other forms of the text's letters beyond ASCII, each with its small letter."""
    folds: dict[str, str] = {}
    for letter in dict.fromkeys(text):
        capital = letter.upper() if len(letter.upper()) == 1 else letter
        small = capital.lower()
        if len(small) == 1 and not letter.isascii() and len(folds) < _MAX_FOLDS:
            forms = (letter, capital, "ς" if small == "σ" else small)
            folds |= {form: small for form in forms if form != small}
    return folds


class Where:
    """Conditions joined by AND, with their arguments."""

    def __init__(self, clause: str | None = None, *args: Any) -> None:
        self.clauses = [clause] if clause else []
        self.args = list(args)
        self.indexed = False
        self.scans = False

    def add(self, clause: str, *args: Any) -> "Where":
        self.clauses.append(clause)
        self.args += args
        return self

    def narrow(self, clause: str, *args: Any) -> "Where":
        """Adds a condition whose own index should lead the query."""
        self.indexed = True
        return self.add(clause, *args)

    def scan(self, clause: str, *args: Any) -> "Where":
        """Adds a condition that no index serves. The query may read the whole table, so it leaves the event loop."""
        self.scans = True
        return self.add(clause, *args)

    def equal(self, **columns: Any) -> "Where":
        """Adds `column = value` for each value that is not None."""
        for column, wanted in columns.items():
            if wanted is not None:
                self.add(f"{column} = ?", wanted)
        return self

    def matches(self, expression: str, wanted: object | None) -> "Where":
        return self if wanted is None else self.scan(f"{expression} = ?", wanted)

    def contains(self, expression: str, text: str | None) -> "Where":
        if not text:
            return self
        if len(text) > MAX_SEARCH_CHARS:
            raise Malformed(f"A text to search for can have at most {MAX_SEARCH_CHARS} characters.")
        # `lower` knows only ASCII on SQLite, and on PostgreSQL in some locales, so other letters are replaced.
        folds = _folds(text)
        for _ in folds:
            expression = f"replace({expression}, ?, ?)"
        pairs = [letter for pair in folds.items() for letter in pair]
        pattern = containing(text.translate(str.maketrans(folds)))
        return self.scan(f"lower({expression}) LIKE lower(?) ESCAPE '\\'", *pairs, pattern)

    async def linked(self, sql: Sql, links: str, column: str, condition: str, *args: Any) -> "Where":
        """Keeps the rows whose id is the `column` of a row in `links` that meets the condition, be they few or many."""
        exists = f"EXISTS (SELECT 1 FROM {links} WHERE {column} = id AND {condition})"
        if self.indexed:
            return self.add(exists, *args)
        found = await sql.rows(f"SELECT {column} FROM {links} WHERE {condition} LIMIT {_FEW + 1}", *args)
        if len(found) <= _FEW:
            return self.narrow(f"id IN ({marks(found)})", *(row[0] for row in found))
        return self.scan(exists, *args)

    def __str__(self) -> str:
        return " AND ".join(f"({clause})" for clause in self.clauses) or "1 = 1"


def json_field(sql: Sql, name: str) -> str:
    """SQL for a text field of the row's record. It is NULL for a field that has its default value."""
    return f"(data ->> '{name}')" if sql.dialect == "sqlite" else f"(CAST(data AS jsonb) ->> '{name}')"


def json_holds(sql: Sql, name: str) -> str:
    """SQL that tests whether a list in the row's record holds one text, which is its argument."""
    if sql.dialect == "sqlite":
        return f"EXISTS (SELECT 1 FROM json_each(data, '$.{name}') WHERE value = ?)"
    return f"(CAST(data AS jsonb) -> '{name}') @> to_jsonb(CAST(? AS TEXT))"


async def read(sql: Sql, query: str, *args: Any, slow: bool) -> Sequence[Row]:
    return await (sql.slow_rows if slow and isinstance(sql, Store) else sql.rows)(query, *args)


def unknown_cursor(cursor: str) -> NotFound:
    return NotFound(f"The cursor {cursor} names nothing in this list.")


async def locate(sql: Sql, table: str, cursor: str, sort: str = "created_at") -> tuple[Any, int]:
    """A cursor's place in the order. A deleted row keeps its place, so a client can delete while it pages."""
    rows = await sql.rows(f"SELECT {sort}, seq FROM {table} WHERE id = ? AND {IN_PROJECT}", cursor, sql.project)
    if not rows and sort == "created_at":
        query = "SELECT created_at, seq FROM tombstones WHERE id = ? AND project = ?"
        rows = await sql.rows(query, cursor, sql.project)
    if not rows:
        raise unknown_cursor(cursor)
    return rows[0][0], rows[0][1]


def bounds(page: Page) -> list[tuple[str, str]]:
    """Each of the page's cursors, with the comparison that the page's rows pass against it."""
    later, earlier = (">", "<") if page.order == "asc" else ("<", ">")
    return [(cursor, comparison) for cursor, comparison in ((page.after, later), (page.before, earlier)) if cursor]


def page_of(records: Sequence[R], page: Page) -> Sequence[R]:
    """One page of a short list that is already in the page's order."""
    indexes = {record.id: index for index, record in enumerate(records)}
    for cursor in {page.after, page.before} - {None, *indexes}:
        raise unknown_cursor(cursor or "")
    return records[indexes[page.after] + 1 if page.after else 0 : indexes.get(page.before or "")][: page.limit]


async def page_rows(sql: Sql, table: str, columns: str, page: Page, where: Where, sort: str) -> Sequence[Row]:
    """One page, ordered by `sort` and then by insertion, so that equal values never make pages overlap."""
    limits = Where(IN_PROJECT if where.indexed else "project = ?", sql.project)
    for cursor, comparison in bounds(page):
        limits.add(f"({sort}, seq) {comparison} (?, ?)", *await locate(sql, table, cursor, sort))
    order = f"{sort} {page.order}, seq {page.order}"
    query = f"SELECT {columns} FROM {table} WHERE {limits} AND {where} ORDER BY {order} LIMIT ?"
    return await read(sql, query, *limits.args, *where.args, page.limit, slow=where.scans)
