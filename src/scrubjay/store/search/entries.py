"""Queries on the search index's entries: FTS5 on SQLite, and a GIN index of lexemes on PostgreSQL.

The databases only say which entries hold which tokens. Ranking is done above, the same way for both.
"""

import struct
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from scrubjay.domain.records import Record, micros
from scrubjay.domain.search import Document, Entry, Filter, Kind, Partition
from scrubjay.domain.text import to_json
from scrubjay.store.paging import Where
from scrubjay.store.sql import Sql, Store, Tx, batches, in_batch, marks, value
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)

_MAX_COLUMNS = 200  # of one statement; both databases have a limit
_MAX_SPELLED_CHARS = 1000  # of an entry's terms; in longer ones, many repeat
_MERGED_PAGES = 64  # of the full-text index, at most, with each batch of entries

SOURCE_COLUMNS: dict[Kind, str] = {
    "messages": "message_seq",
    "archive": "passage_seq",
    "folder": "passage_seq",
    "tools": "tool_seq",
}

# An entry matches if it has some token of each group. A token that ends in * is a prefix.
Match = Sequence[Sequence[str]]


class Analysis(NamedTuple):
    traits: int
    length: int
    terms: str


def among(sql: Sql, values: Collection[int]) -> tuple[str, object]:
    """An `IN` test and its one argument, so that the statement is the same for any values and stays prepared."""
    if sql.dialect == "postgres":
        return "= ANY(CAST(? AS BIGINT[]))", list(values)
    return "IN (SELECT value FROM json_each(?))", to_json(list(values))


def in_partitions(sql: Sql, partitions: Sequence[Partition], only: Filter) -> Where:
    test, seqs = among(sql, [partition.seq for partition in partitions])
    return conditions(only).add(f"e.scope {test}", seqs)


def _without_repeats(terms: str) -> tuple[str, bytes | None]:
    """An entry's `terms` and `term_order`."""
    if len(terms) <= _MAX_SPELLED_CHARS:
        return terms, None
    indexes: dict[str, int] = {}
    order = [indexes.setdefault(term, len(indexes)) for term in terms.split(" ")]
    return " ".join(indexes), struct.pack(f"<{len(order)}H", *order)


async def add(tx: Tx, partition: Partition, documents: Sequence[tuple[Document, Analysis]]) -> None:
    """The partition must be locked."""
    places: dict[str, int] = {}
    rows = []
    for position, (document, analysis) in enumerate(documents, partition.size + 1):
        place = None
        if thread := document.thread:
            last = "SELECT max(place) FROM search_entries WHERE scope = ? AND thread = ?"
            previous = places.get(thread) or await value(tx, last, partition.seq, thread) or 0
            place = places[thread] = previous + 1
        made = micros(document.created_at)
        analysed = analysis.traits, analysis.length, *_without_repeats(analysis.terms)
        rows.append((partition.seq, position, document.source, made, document.role, thread, place, *analysed))
    await tx.many(
        f"INSERT INTO search_entries (scope, position, {SOURCE_COLUMNS[partition.kind]}, created_at, role, thread,"
        " place, traits, length, terms, term_order) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        rows,
    )
    if tx.dialect == "sqlite":
        # One statement, not a trigger: FTS5 writes a segment for each statement that touches it.
        await tx.rows(
            "INSERT INTO search_terms (rowid, terms)"
            " SELECT seq, terms FROM search_entries WHERE scope = ? AND position > ? ORDER BY position",
            *(partition.seq, partition.size),
        )
        # Each term of a query is sought in every segment, and left to itself FTS5 keeps a dozen or more.
        await tx.rows("INSERT INTO search_terms (search_terms, rank) VALUES ('merge', ?)", _MERGED_PAGES)
    words = sum(analysis.length for _, analysis in documents)
    await tx.rows(
        "UPDATE search_scopes SET size = size + ?, words = words + ? WHERE seq = ?", len(rows), words, partition.seq
    )


async def take_stale(tx: Tx, partition: Partition, limit: int) -> list[int]:
    """The sources of the newest stale entries, which then count as fresh."""
    await tx.rows("UPDATE search_scopes SET stale = stale - ? WHERE seq = ?", limit, partition.seq)
    query = (
        f"SELECT e.{SOURCE_COLUMNS[partition.kind]} FROM search_scopes s JOIN search_entries e ON e.scope = s.seq"
        " WHERE s.seq = ? AND e.position > s.stale AND e.position <= s.stale + ?"
    )
    return [source for (source,) in await tx.rows(query, partition.seq, limit)]


async def set_terms(tx: Tx, partition: Partition, by_source: dict[int, str]) -> None:
    query = f"UPDATE search_entries SET terms = ?2, term_order = ?3 WHERE {SOURCE_COLUMNS[partition.kind]} = ?1"
    rows = [(source, *_without_repeats(terms)) for source, terms in by_source.items()]
    await tx.many(f"{query} AND (terms != ?2 OR term_order IS DISTINCT FROM ?3)", rows)


def conditions(only: Filter) -> Where:
    """On an entry `e`."""
    where = Where()
    if only.start:
        where.add("e.created_at >= ?", micros(only.start))
    if only.end:
        where.add("e.created_at <= ?", micros(only.end))
    if only.roles:
        where.add(f"e.role IN ({marks(only.roles)})", *only.roles)
    if only.conversation_id:
        logged = "EXISTS (SELECT 1 FROM log WHERE conversation_id = ? AND message_seq = e.message_seq)"
        where.add(logged, only.conversation_id)
    if only.unseen_in:
        seen = "SELECT 1 FROM log WHERE conversation_id = ? AND message_seq = e.message_seq AND left_in IS NULL"
        where.add(f"NOT EXISTS ({seen})", only.unseen_in)
    if only.not_in_run:
        where.add("e.message_seq NOT IN (SELECT seq FROM messages WHERE run_id = ?)", only.not_in_run)
    if tags := sorted(set(only.tags)):
        held = f"SELECT count(*) FROM passage_tags WHERE passage_seq = e.passage_seq AND tag IN ({marks(tags)})"
        where.add(f"({held}) >= {len(tags) if only.all_tags else 1}", *tags)
    if only.public_of:
        guarded = f"SELECT seq FROM search_scopes WHERE archive_id IN ({marks(only.public_of)})"
        where.add(f"e.role IS NULL OR e.scope NOT IN ({guarded})", *only.public_of)
    if only.tool_ids is not None:
        where.add(f"e.tool_seq IN (SELECT seq FROM tools WHERE id IN ({marks(only.tool_ids)}))", *only.tool_ids)
    return where


def has_conditions(only: Filter) -> bool:
    return bool(conditions(only).clauses)


def _matching(sql: Sql, match: Match, where: Where) -> tuple[str, list[object]]:
    """The statement that selects the `seq` of each match, newest first."""
    if sql.dialect == "postgres":
        expression = " & ".join(f"({' | '.join(group)})" for group in match).replace("*", ":*")
        # Without the addition the planner walks the primary key, hoping for an early match.
        query = f"SELECT e.seq FROM search_entries e WHERE e.lexemes @@ CAST(CAST(? AS TEXT) AS tsquery) AND {where}"
        return f"{query} ORDER BY e.seq + 0 DESC", [expression, *where.args]
    expression = " AND ".join(f"({' OR '.join(group)})" for group in match)
    join = "CROSS JOIN search_entries e ON e.seq = t.rowid" if where.clauses else ""
    query = f"SELECT t.rowid AS seq FROM search_terms t {join} WHERE search_terms MATCH ? AND {where}"
    return f"{query} ORDER BY t.rowid DESC", [expression, *where.args]


async def _for_each(store: Store, total: str, matches: Sequence[Match], where: Where, limit: int) -> Sequence[object]:
    """One row for all the matches: a thread that stepped through many would queue for the GIL at each."""
    found: list[object] = []
    for some in batches(matches, _MAX_COLUMNS):
        parts = [_matching(store, match, where) for match in some]
        columns = ", ".join(f"(SELECT {total} FROM ({query} LIMIT {limit:d}) m)" for query, _ in parts)
        found += (await store.slow_rows(f"SELECT {columns}", *(arg for _, args in parts for arg in args)))[0]
    return found


async def counts(store: Store, matches: Sequence[Match], limit: int) -> list[int]:
    return [int(str(count)) for count in await _for_each(store, "count(*)", matches, Where(), limit)]


async def postings(store: Store, matches: Sequence[Match], only: Filter, limit: int) -> list[list[int]]:
    """The newest entries that each match finds."""
    found = await _for_each(store, "string_agg(CAST(seq AS TEXT), ',')", matches, conditions(only), limit)
    return [msgspec.json.decode(f"[{seqs or ''}]") for seqs in found]


async def fetch(sql: Sql, kind: Kind, seqs: Collection[int], neighbours: int = 0) -> list[Entry]:
    """Those of the entries that are the project's, and any within `neighbours` places of one in its thread."""
    # The additions keep PostgreSQL from starting with all the entries of a partition or a thread.
    chosen, wanted = among(sql, seqs)
    if neighbours:
        chosen = in_batch(
            sql,
            "SELECT n.seq FROM search_entries c CROSS JOIN search_entries n WHERE n.scope = c.scope + 0"
            f" AND n.thread = c.thread AND n.place BETWEEN c.place - {neighbours:d} AND c.place + {neighbours:d}"
            f" AND c.seq {chosen}",
        )
    rows = await sql.rows(
        f"SELECT e.seq, e.scope, e.position, e.{SOURCE_COLUMNS[kind]}, e.thread, e.place, e.created_at, e.role,"
        " e.traits, e.length, e.terms, e.term_order FROM search_entries e CROSS JOIN search_scopes s"
        f" WHERE s.seq = e.scope + 0 AND e.seq {chosen} AND s.project = ? AND s.kind = ?",
        *(wanted, sql.project, kind),
    )
    return [Entry(*row) for row in rows]


async def filtered(sql: Sql, seqs: Collection[int], only: Filter) -> set[int]:
    """Those of the entries that pass the filter."""
    where = conditions(only)
    if not where.clauses:
        return set(seqs)
    test, wanted = among(sql, seqs)
    rows = await sql.rows(f"SELECT e.seq FROM search_entries e WHERE e.seq {test} AND {where}", wanted, *where.args)
    return {seq for (seq,) in rows}


async def newest(
    store: Store, kind: Kind, partitions: Sequence[Partition], only: Filter, limit: int
) -> list[tuple[int, int]]:
    """The `seq` and source of the latest entries that pass the filter."""
    where = in_partitions(store, partitions, only)
    query = f"SELECT e.seq, e.{SOURCE_COLUMNS[kind]} FROM search_entries e WHERE {where}"
    rows = await store.slow_rows(f"{query} ORDER BY e.created_at DESC, e.seq DESC LIMIT ?", *where.args, limit)
    return [(seq, source) for seq, source in rows]


async def sources(sql: Sql, table: Table[R], seqs: Collection[int]) -> dict[int, R]:
    test, wanted = among(sql, seqs)
    rows = await sql.rows(f"SELECT data, seq, project FROM {table.name} WHERE seq {test}", wanted)
    return {row[1]: table.load(sql, row) for row in rows if row[2] == sql.project}


async def tool_stamps(sql: Sql) -> Sequence[tuple[str, int, int | None]]:
    """Each of the project's tools: its id, its `seq`, and the date on its entry if it has one."""
    query = "SELECT t.id, t.seq, e.created_at FROM tools t LEFT JOIN search_entries e ON e.tool_seq = t.seq"
    return [(id, seq, stamp) for id, seq, stamp in await sql.rows(f"{query} WHERE t.project = ?", sql.project)]


async def remove(tx: Tx, kind: Kind, seqs: Collection[int]) -> None:
    test, wanted = among(tx, seqs)
    await tx.rows(f"DELETE FROM search_entries WHERE {SOURCE_COLUMNS[kind]} {test}", wanted)
