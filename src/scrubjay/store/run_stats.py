"""Counts, latencies and tokens of runs, interval by interval."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from scrubjay.domain.records import Value, micros
from scrubjay.store.paging import Where, json_field
from scrubjay.store.sql import Sql, Store, Tx, marks

_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens")


class Interval(Value, frozen=True):
    start: datetime
    runs: int = 0
    failed: int = 0
    p50_ms: int | None = None  # of completed runs, from acceptance to end
    p95_ms: int | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0


def _columns(store: Sql) -> str:
    ended = json_field(store, "completed_at")
    if store.dialect == "sqlite":
        seconds, usage = f"unixepoch({ended}, 'subsec')", "data -> 'usage'"
    else:
        seconds, usage = f"EXTRACT(EPOCH FROM CAST({ended} AS timestamptz))", "CAST(data AS jsonb) -> 'usage'"
    tokens = ", ".join(f"COALESCE(CAST({usage} ->> '{name}' AS BIGINT), 0) AS {name}" for name in _TOKENS)
    return f"status, CASE WHEN status = 'completed' THEN {seconds} * 1000 - created_at / 1000 END AS ms, {tokens}"


async def keep_figures(tx: Tx, run_ids: Sequence[str]) -> None:
    """Lets runs that are about to be erased go on counting."""
    measured = f"SELECT project, agent_id, created_at, {_columns(tx)} FROM runs WHERE id IN ({marks(run_ids)})"
    figures = f"project, agent_id, created_at, status, CAST(round(ms) AS BIGINT), {', '.join(_TOKENS)}"
    await tx.rows(f"INSERT INTO erased_runs SELECT {figures} FROM ({measured}) AS measured", *run_ids)


async def intervals(
    store: Store, agent_id: str | None, start: datetime, width: timedelta, count: int
) -> list[Interval]:
    where = Where("created_at >= ? AND created_at < ?", micros(start), micros(start + width * count))
    where.equal(project=store.project, agent_id=agent_id)
    query = f"""
        WITH measured AS (
            SELECT (created_at - ?) / ? AS slot, {_columns(store)} FROM runs WHERE {where} UNION ALL
            SELECT (created_at - ?) / ?, status, ms, {", ".join(_TOKENS)} FROM erased_runs WHERE {where}
        ),
        ranked AS (
            SELECT *, CUME_DIST() OVER (PARTITION BY slot, status ORDER BY ms) AS share FROM measured
        )
        SELECT slot, COUNT(*), SUM(CASE WHEN status = 'failed' THEN 1 ELSE 0 END),
            MIN(CASE WHEN share >= 0.5 THEN ms END), MIN(CASE WHEN share >= 0.95 THEN ms END),
            {", ".join(f"SUM({name})" for name in _TOKENS)}
        FROM ranked GROUP BY slot
    """
    rows = await store.slow_rows(query, *[micros(start), width // timedelta(microseconds=1), *where.args] * 2)
    found = {row[0]: [value if value is None else round(value) for value in row[1:]] for row in rows}
    return [Interval(start + width * slot, *found.get(slot, ())) for slot in range(count)]
