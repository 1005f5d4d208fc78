"""The ledger of model calls: writing it, and adding it up for budgets and reports."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import date, datetime
from functools import lru_cache
from operator import add
from typing import Literal

from scrubjay.domain.budgets import Period
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.records import Json, micros, now
from scrubjay.domain.scopes import user_of
from scrubjay.domain.spending import Account, Charge, Payer, current_charges
from scrubjay.store import scopes
from scrubjay.store.sql import Dialect, Row, Sql, Store, Tx, batches, marks

log = logging.getLogger(__name__)

Dimension = Literal["model", "agent", "user", "key", "project", "day"]

NANO = 1_000_000_000  # costs are whole billionths of a dollar, so that sums are exact
_ERASED = "erased"  # the audience that takes over an erased user's rows
_KEY = ("account", "day", "agent_id", "audience", "key_id", "model")
_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_SUMS = ("calls", "unpriced_calls", *_TOKENS, "nano_usd")
# Each dimension's name in a report, and its value.
_DIMENSIONS: dict[Dimension, tuple[str, str]] = {
    "model": ("model", "model"),
    "agent": ("agent_id", "agent_id"),
    "user": ("user_id", "CASE WHEN substr(audience, 1, 5) = 'user:' THEN substr(audience, 6) ELSE '' END"),
    "key": ("key_id", "key_id"),
    "project": ("project", "project"),
    "day": ("day", "day"),
}


@lru_cache(maxsize=64)
def _upsert(dialect: Dialect, count: int) -> str:
    # On PostgreSQL each connection adds to rows of its own, so no commit ever waits for another's lock here.
    row = f"({'pg_backend_pid()' if dialect == 'postgres' else 0}, ?, {marks(_KEY + _SUMS)})"
    return (
        f"INSERT INTO spending (lane, project, {', '.join(_KEY + _SUMS)}) VALUES {', '.join([row] * count)}"
        f" ON CONFLICT (project, {', '.join(_KEY)}, lane)"
        f" DO UPDATE SET {', '.join(f'{name} = spending.{name} + excluded.{name}' for name in _SUMS)}"
    )


def _add(tx: Tx, rows: Iterable[Row]) -> None:
    merged: dict[Row, Row] = {}
    for row in rows:
        key, sums = row[: len(_KEY)], row[len(_KEY) :]
        merged[key] = tuple(map(add, merged[key], sums)) if key in merged else sums
    for some in batches(list(merged.items()), 100):
        tx.later(_upsert(tx.dialect, len(some)), *[each for key, sums in some for each in (tx.project, *key, *sums)])


def _name(account: Account) -> str:
    return f"{account.id} {account.audience}"


def record(tx: Tx, payer: Payer, charges: Sequence[Charge]) -> None:
    """One statement, which on PostgreSQL shares a round trip with its neighbours. Call it once in a commit."""
    today, rows, total = str(now().date()), list[Row](), 0
    for model, usage in charges:
        total += (cost := round((usage.cost_usd or 0) * NANO))
        counts = (1, int(usage.cost_usd is None), *[getattr(usage, name) for name in _TOKENS], cost)
        rows.append(("", today, payer.agent_id, payer.audience, payer.key_id or "", model, *counts))
    for account in payer.accounts if total else ():
        rows.append((_name(account), today, "", account.audience, "", "", *[0] * (len(_SUMS) - 1), total))
    _add(tx, rows)


async def record_apart(store: Store, payer: Payer, charges: Sequence[Charge]) -> None:
    """In a commit of its own, for calls whose work may have been cancelled, or whose user erased, meanwhile."""

    async def write(tx: Tx) -> None:
        user_id = user_of(payer.audience)
        erased = user_id and not await scopes.USERS.lock_if_exists(tx, scopes.row_id(tx, user_id))
        record(tx, payer._replace(audience=_ERASED) if erased else payer, charges)

    try:
        if charges:
            await store.write(write)
    except Unavailable as error:
        log.warning("The cost of %d model calls could not be recorded: %s", len(charges), error)


@asynccontextmanager
async def metered(store: Store, payer: Payer) -> AsyncIterator[list[Charge]]:
    """Records every model call that the block makes, however it ends. A turn does this by itself."""
    token = current_charges.set(charges := list[Charge]())
    try:
        yield charges
    finally:
        current_charges.reset(token)
        await record_apart(store, payer, charges)


async def spent(sql: Sql, accounts: Sequence[Account], today: date) -> dict[tuple[Account, Period], float]:
    """Dollars by account and period. An account that has spent nothing this month is left out."""
    named = {_name(account): account for account in accounts}
    rows = await sql.rows(
        "SELECT account, SUM(CASE WHEN day = ? THEN nano_usd ELSE 0 END), SUM(nano_usd) FROM spending"
        f" WHERE project = ? AND account IN ({marks([*named])}) AND day >= ? AND day <= ? GROUP BY account",
        *(str(today), sql.project, *named, str(today.replace(day=1)), str(today)),
    )
    found: dict[tuple[Account, Period], float] = {}
    for name, daily, monthly in rows:
        found[named[name], "daily"], found[named[name], "monthly"] = int(daily) / NANO, int(monthly) / NANO
    return found


async def max_user_cost(store: Store, agent_id: str, today: date) -> tuple[float, float]:
    """The most dollars that any one user or group has cost the agent, today and this month."""
    rows = await store.slow_rows(
        "SELECT MAX(daily), MAX(monthly) FROM (SELECT SUM(CASE WHEN day = ? THEN nano_usd ELSE 0 END) AS daily,"
        " SUM(nano_usd) AS monthly FROM spending WHERE project = ? AND account LIKE ? AND day >= ? AND day <= ?"
        " GROUP BY account) AS users",
        *(str(today), store.project, f"{agent_id} _%", str(today.replace(day=1)), str(today)),
    )
    return int(rows[0][0] or 0) / NANO, int(rows[0][1] or 0) / NANO


async def report(
    store: Store,
    group_by: Sequence[Dimension],
    start: date,
    end: date,
    only: Mapping[str, str | None],
    limit: int,
    offset: int = 0,
) -> list[Json]:
    """The sums of each group, by day and then dearest first. `only` has values of columns, and None for any."""
    names = [_DIMENSIONS[each][0] for each in group_by]
    columns = [*(_DIMENSIONS[each][1] for each in group_by), *(f"COALESCE(SUM({name}), 0)" for name in _SUMS)]
    wanted = {column: value for column, value in only.items() if value is not None}
    where = " AND ".join(["account = '' AND day >= ? AND day <= ?", *(f"{column} = ?" for column in wanted)])
    groups = [str(place + 1) for place in range(len(group_by))]
    order = [*(["day"] if "day" in group_by else []), f"{len(columns)} DESC", *groups]
    grouping = (
        f"GROUP BY {', '.join(groups)} ORDER BY {', '.join(order)} LIMIT {limit:d} OFFSET {offset:d}" if groups else ""
    )
    query = f"SELECT {', '.join(columns)} FROM spending WHERE {where} {grouping}"
    found = []
    for row in await store.slow_rows(query, str(start), str(end), *wanted.values()):
        sums: Json = dict(zip(_SUMS, map(int, row[len(names) :]), strict=True))
        cost = sums.pop("nano_usd") / NANO
        sums["cost_usd"] = None if sums["calls"] == sums["unpriced_calls"] > 0 else cost
        found.append({name: value or None for name, value in zip(names, row, strict=False)} | sums)
    return found


async def remove_audience(tx: Tx, audience: str) -> bool:
    """Moves a user's rows to nobody, so that all other sums stay. False if they had none."""
    query = "DELETE FROM spending WHERE project = ? AND audience = ? AND audience <> ''"
    rows = await tx.rows(f"{query} RETURNING {', '.join(_KEY + _SUMS)}", tx.project, audience)
    _add(tx, [(*row[:3], _ERASED, *row[4:]) for row in rows if not row[0]])
    return bool(rows)


async def was_alerted(sql: Sql, id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM budget_alerts WHERE id = ?", id))


async def add_alert(tx: Tx, id: str, resets_at: datetime, moment: datetime) -> bool:
    """False if another node got there first."""
    await tx.rows("DELETE FROM budget_alerts WHERE resets_at < ?", micros(moment))
    query = "INSERT INTO budget_alerts (id, resets_at) VALUES (?, ?) ON CONFLICT DO NOTHING"
    return await tx.change(query, id, micros(resets_at))
