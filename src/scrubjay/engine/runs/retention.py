"""Drops old runs' streams and expired access tokens. Messages, runs and steps stay until their owner is deleted."""

import asyncio
import logging
import random
from functools import partial

from scrubjay.domain.errors import Unavailable
from scrubjay.domain.records import micros, now
from scrubjay.store import maintenance
from scrubjay.store.sql import Store

log = logging.getLogger(__name__)

_EVERY_SECONDS = 60.0


async def drop_expired(store: Store, event_seconds: float) -> None:
    """In small commits, which let turns in between them."""
    moment = micros(now())
    cutoffs = {maintenance.drop_events: moment - int(event_seconds * 1e6), maintenance.drop_tokens: moment}
    for drop, before in cutoffs.items():
        while await store.write(partial(drop, before=before)) >= maintenance.BATCH:
            await asyncio.sleep(0.05)


async def keep_dropping(store: Store, event_seconds: float) -> None:
    """Every node does this, each at its own moments."""
    while True:
        await asyncio.sleep(min(_EVERY_SECONDS, max(event_seconds, 0.5)) * random.uniform(0.5, 1))
        try:
            await drop_expired(store, event_seconds)
        except Unavailable as error:
            log.debug("Old events wait until the store is back: %s", error)
        except Exception:
            log.exception("Old events could not be dropped")
