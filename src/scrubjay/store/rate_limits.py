"""Rate limits that hold across nodes.

A key's whole state is the time at which its allowance will be full again. Each request moves that time on by its
share of a minute, and is refused if it would then lie more than a minute ahead. So a minute's allowance may be used
at once, and comes back evenly.
"""

import time
from collections.abc import Callable

from scrubjay.store.sql import Database

_WINDOW = 60.000001  # with room for rounding
_NOW = "date_part('epoch', statement_timestamp())"
_SPEND = f"""
    INSERT INTO key_rates AS r (key_id, full_at) VALUES (?1, {_NOW} + ?2)
    ON CONFLICT (key_id) DO UPDATE SET full_at = greatest(r.full_at, {_NOW}) + ?2
    WHERE r.full_at + ?2 <= {_NOW} + {_WINDOW}
    RETURNING 1
"""


class Rates:
    def __init__(self, db: Database, clock: Callable[[], float] = time.monotonic) -> None:
        self._db, self._clock = db, clock
        self._full_at: dict[str, float] = {}  # on SQLite, which has one node

    async def spend(self, key_id: str, per_minute: int) -> bool:
        """Counts one request, if the key has any left."""
        share = 60 / per_minute
        if self._db.dialect == "postgres":
            # One statement that commits by itself, in place of a transaction's three.
            return bool(await self._db.read(_SPEND, (key_id, share)))
        now = self._clock()
        full_at = max(self._full_at.get(key_id, now), now) + share
        if full_at > now + _WINDOW:
            return False
        self._full_at[key_id] = full_at
        return True
