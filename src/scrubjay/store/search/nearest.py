"""Nearest-neighbour search on PostgreSQL.

A shortlist is chosen by the vectors' sign bits, and then scored exactly. A large partition has an HNSW index of its
own on those bits. So other users' vectors never crowd a shortlist, and small partitions pay nothing for a graph.
"""

from collections.abc import Sequence
from typing import Any

from scrubjay.domain.search import Filter, Nearest, Partition
from scrubjay.store.search.entries import conditions
from scrubjay.store.search.vectors import literal, signs
from scrubjay.store.sql import Row, SharedDatabase

INDEXED_FROM = 10_000  # entries; the signs of fewer are scanned in a few milliseconds
_SHORTLIST_PER_HIT = 3
_MAX_EF_SEARCH = 1000  # pgvector's limit
_LOCK = 0x5C2B7A3  # advisory, so that one node builds at a time

# Neither old statistics nor a plan for the average partition may choose how these run.
_PLANNING = "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off"
_WALKING = "SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL hnsw.max_scan_tuples = 8000"

_INDEXES = (
    "SELECT CAST(relname AS TEXT), indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid"
    " WHERE indrelid = CAST('search_vectors' AS regclass) AND starts_with(relname, 'search_graph_')"
)
_HAS_GRAPHS = "SELECT 1 FROM pg_extension WHERE extname = 'vector' AND extversion !~ '^0\\.[0-7]\\.'"


def _index_name(seq: int, dimensions: int) -> str:
    return f"search_graph_{seq:d}_{dimensions:d}"


def _indexed_rows(seq: int, dimensions: int) -> str:
    return f"scope + 0 = {seq:d} AND length(signs) = {dimensions:d}"  # with the addition no other index can serve


async def update_indexes(db: SharedDatabase) -> None:
    """Builds the indexes that large partitions lack, and drops those of no use. Writes and searches go on meanwhile."""
    if not await db.read(_HAS_GRAPHS, ()):
        return
    large = await db.read("SELECT seq, made_by FROM search_scopes WHERE embedded >= ?", (INDEXED_FROM,), slow=True)
    sizes = [(seq, int(made_by.rpartition(":")[2])) for seq, made_by in large if made_by]
    wanted = {_index_name(*each): each for each in sizes}
    valid = {row[0]: row[1] for row in await db.read(_INDEXES, ())}  # an interrupted build leaves it invalid
    statements = [f"DROP INDEX CONCURRENTLY IF EXISTS {name}" for name in valid if not (valid[name] and name in wanted)]
    statements += [
        f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {name} ON search_vectors"
        f" USING hnsw ((CAST(signs AS bit({dimensions}))) bit_hamming_ops) WHERE {_indexed_rows(seq, dimensions)}"
        for name, (seq, dimensions) in wanted.items()
        if not valid.get(name)
    ]
    if statements:
        # A parallel build would need that much shared memory, which containers seldom have.
        limits = "SET maintenance_work_mem = '256MB'; SET max_parallel_maintenance_workers = 0"
        await db.maintain(_LOCK, [limits, *statements])


async def nearest(
    db: SharedDatabase, partitions: Sequence[Partition], vector: bytes, only: Filter, limit: int
) -> dict[int, Nearest]:
    size, rows, scanned = limit * _SHORTLIST_PER_HIT, list[Row](), list[int]()
    indexes = await db.read(_INDEXES, ()) if any(each.embedded >= INDEXED_FROM for each in partitions) else ()
    for partition in partitions:
        is_indexed = (_index_name(partition.seq, len(vector)), True) in indexes
        walked = await _walk(db, partition, vector, only, size) if is_indexed else ()
        if len(walked) >= limit:
            rows += walked
        else:  # as when few pass the filter
            scanned.append(partition.seq)
    if scanned:
        rows += await _scan(db, scanned, vector, only, size)
    best: dict[int, Nearest] = {}
    for seq, chunk, distance in sorted(rows, key=lambda row: row[2]):
        if len(best) < limit:
            best.setdefault(seq, Nearest(1 - distance, chunk))
    return best


async def _scored(db: SharedDatabase, settings: str, vector: bytes, shortlist: str, *args: Any) -> Sequence[Row]:
    query = (
        "SELECT entry_seq, chunk, (SELECT vector <=> (SELECT CAST(CAST(? AS TEXT) AS vector)) FROM search_vectors"
        f" WHERE entry_seq = listed.entry_seq AND chunk = listed.chunk) FROM ({shortlist}) listed"
    )
    return await db.read_with(settings, query, (literal(vector), *args))


async def _walk(db: SharedDatabase, partition: Partition, vector: bytes, only: Filter, size: int) -> Sequence[Row]:
    bits, where = f"bit({len(vector)})", conditions(only)
    passes = f"(SELECT true FROM search_entries e WHERE e.seq = v.entry_seq AND {where})" if where.clauses else "true"
    shortlist = (
        f"SELECT entry_seq, chunk FROM search_vectors v WHERE {_indexed_rows(partition.seq, len(vector))}"
        f" AND position + 0 <= (SELECT embedded FROM search_scopes WHERE seq = {partition.seq:d}) AND {passes}"
        f" ORDER BY CAST(signs AS {bits}) <~> CAST(CAST(? AS TEXT) AS {bits}) LIMIT {size:d}"
    )
    settings = f"{_PLANNING}; {_WALKING}; SET LOCAL hnsw.ef_search = {min(size, _MAX_EF_SEARCH):d}"
    return await _scored(db, settings, vector, shortlist, *where.args, signs(vector))


async def _scan(db: SharedDatabase, seqs: Sequence[int], vector: bytes, only: Filter, size: int) -> Sequence[Row]:
    where = conditions(only)
    passes = f"EXISTS (SELECT FROM search_entries e WHERE e.seq = v.entry_seq AND e.scope = s.seq AND {where})"
    shortlist = (
        "SELECT entry_seq, chunk FROM search_scopes s, LATERAL (SELECT entry_seq, chunk, signs FROM search_vectors v"
        f" WHERE v.scope = s.seq AND v.position <= s.embedded AND length(signs) = {len(vector)}"
        f" AND {passes if where.clauses else 'true'} OFFSET 0) held WHERE s.seq = ANY(CAST(? AS BIGINT[]))"
        f" ORDER BY bit_count(signs # CAST(CAST(? AS TEXT) AS varbit)) LIMIT {size:d}"
    )
    return await _scored(db, _PLANNING, vector, shortlist, *where.args, list(seqs), signs(vector))
