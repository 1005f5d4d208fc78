"""Queries on vectors. An entry has one for each chunk of its text.

Each is one signed byte a dimension: a blob on SQLite, and on PostgreSQL a pgvector beside its sign bits.
"""

from array import array
from collections.abc import Collection, Mapping, Sequence

from scrubjay.domain.search import Filter, Partition
from scrubjay.store.search.entries import SOURCE_COLUMNS, among, has_conditions, in_partitions
from scrubjay.store.sql import Sql, Store, Tx, batches, marks, value

CHUNK_BITS = 16  # a vector's key is its entry's `seq`, followed by this many bits for the number of its chunk
CHUNKS_PER_HIT = 8  # an approximate search looks at this many vectors for each entry that it wants

_SIGNS = b"0" + b"1" * 127 + b"0" * 128
_LOCK = 0x5C2B7A2  # PostgreSQL advisory lock, for nodes that start together
_HAS_TABLE = "SELECT to_regclass('search_vectors') IS NOT NULL"
# A role that may not create extensions is the usual case on a managed server, and no reason not to start.
_PREPARE = """
DO $$ BEGIN
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS search_vectors (
        entry_seq BIGINT NOT NULL REFERENCES search_entries (seq) ON DELETE CASCADE,
        chunk INTEGER NOT NULL, vector vector NOT NULL,
        scope BIGINT NOT NULL, position BIGINT NOT NULL, signs varbit NOT NULL, PRIMARY KEY (entry_seq, chunk)
    );
    CREATE INDEX IF NOT EXISTS search_vectors_by_scope ON search_vectors (scope, position);
    UPDATE search_scopes SET embedded = 0, generation = generation + 1
    WHERE embedded > 0 AND NOT EXISTS (SELECT 1 FROM search_vectors);
EXCEPTION WHEN feature_not_supported OR undefined_file OR insufficient_privilege OR undefined_object THEN NULL;
END $$
"""


async def prepare(store: Store) -> bool:
    """Whether the database can hold vectors."""

    async def create(tx: Tx) -> bool:
        await tx.rows(f"SELECT pg_advisory_xact_lock({_LOCK})")
        await tx.script(_PREPARE)
        return bool(await value(tx, _HAS_TABLE))

    return store.dialect == "sqlite" or await value(store, _HAS_TABLE) or await store.write(create)


def literal(vector: bytes) -> str:
    return str(array("b", vector).tolist())


def signs(vector: bytes) -> str:
    """A bit string, with 1 for each positive dimension."""
    return vector.translate(_SIGNS).decode()


async def unembedded(sql: Sql, partition: Partition, limit: int) -> list[tuple[int, int, int]]:
    """The `seq`, position and source of the partition's next entries."""
    rows = await sql.rows(
        f"SELECT seq, position, {SOURCE_COLUMNS[partition.kind]} FROM search_entries"
        " WHERE scope = ? AND position > ? ORDER BY position LIMIT ?",
        *(partition.seq, partition.embedded, limit),
    )
    return [(seq, position, source) for seq, position, source in rows]


async def put(tx: Tx, vectors: Mapping[int, Sequence[bytes | None]]) -> None:
    """Replaces the vectors of those entries, if they are still there. A chunk that the model refused is None."""
    test, wanted = among(tx, vectors)
    await tx.rows(f"DELETE FROM search_vectors WHERE entry_seq {test}", wanted)
    made = [(chunk, vector, seq) for seq, chunks in vectors.items() for chunk, vector in enumerate(chunks) if vector]
    if tx.dialect == "sqlite":
        await tx.many("INSERT INTO search_vectors SELECT seq, ?, ? FROM search_entries WHERE seq = ?", made)
    else:
        await tx.many(
            "INSERT INTO search_vectors SELECT seq, ?, CAST(CAST(? AS TEXT) AS vector), scope, position,"
            " CAST(CAST(? AS TEXT) AS varbit) FROM search_entries WHERE seq = ? FOR KEY SHARE",
            [(chunk, literal(vector), signs(vector), seq) for chunk, vector, seq in made],
        )


async def load(store: Store, partition: Partition, after: int, limit: int) -> tuple[int, str, bytes]:
    """SQLite: about `limit` vectors past a position. Gives the last position, their keys with commas, and bytes."""
    between = (
        "FROM search_entries e CROSS JOIN search_vectors v ON v.entry_seq = e.seq"
        " WHERE e.scope = ? AND e.position > ? AND e.position <= ? "
    )
    query = f"SELECT e.position {between} ORDER BY e.position LIMIT 1 OFFSET {limit - 1:d}"
    last = await store.slow_rows(query, partition.seq, after, partition.embedded)
    through = last[0][0] if last else partition.embedded
    [(keys, raw)] = await store.slow_rows(
        f"SELECT group_concat((e.seq << {CHUNK_BITS}) + v.chunk), CAST(group_concat(v.vector, '') AS BLOB) {between}",
        *(partition.seq, after, through),
    )
    return through, keys or "", raw or b""


async def allowed(store: Store, partitions: Sequence[Partition], only: Filter) -> str | None:
    """SQLite: the `seq`s, with commas, of the entries that pass the filter. None if there is no filter."""
    if not has_conditions(only):
        return None
    where = in_partitions(store, partitions, only)
    rows = await store.slow_rows(f"SELECT group_concat(e.seq) FROM search_entries e WHERE {where}", *where.args)
    return rows[0][0] or ""


async def existing(sql: Sql, seqs: Collection[int]) -> set[int]:
    """SQLite: those of the entries that still have a vector."""
    test, wanted = among(sql, seqs)
    query = f"SELECT DISTINCT entry_seq FROM search_vectors WHERE entry_seq {test}"
    return {seq for (seq,) in await sql.rows(query, wanted)}


def _numbers(sql: Sql) -> str:
    """The column of a vector `v`, in a form that `array` reads."""
    return "CAST(CAST(v.vector AS real[]) AS smallint[])" if sql.dialect == "postgres" else "v.vector"


async def of_chunks(sql: Sql, chunks: Mapping[int, int]) -> dict[int, bytes]:
    """Takes the number of one chunk for each entry's `seq`."""
    test, seqs = among(sql, chunks)
    _, keys = among(sql, [(seq << CHUNK_BITS) + chunk for seq, chunk in chunks.items()])
    rows = await sql.rows(
        f"SELECT v.entry_seq, {_numbers(sql)} FROM search_vectors v"
        f" WHERE v.entry_seq {test} AND (v.entry_seq << {CHUNK_BITS}) + v.chunk {test}",
        *(seqs, keys),
    )
    return {seq: array("b", vector).tobytes() for seq, vector in rows}


async def of_passages(store: Store, partition: Partition, ids: Sequence[str]) -> dict[str, bytes]:
    """For those that are one chunk long. No single vector stands for a longer one."""
    found: dict[str, bytes] = {}
    for some in batches(ids):
        rows = await store.slow_rows(
            f"SELECT p.id, {_numbers(store)} FROM passages p"
            " JOIN search_entries e ON e.passage_seq = p.seq JOIN search_vectors v ON v.entry_seq = e.seq"
            f" WHERE p.id IN ({marks(some)}) AND e.position <= ?"
            " AND NOT EXISTS (SELECT 1 FROM search_vectors o WHERE o.entry_seq = e.seq AND o.chunk > 0)",
            *(*some, partition.embedded),
        )
        found |= {id: array("b", vector).tobytes() for id, vector in rows}
    return found
