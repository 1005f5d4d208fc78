"""A schedule runs on the rights and budget of the key that made it, so it pauses when that key stops working."""

from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.errors import Invalid
from scrubjay.domain.keys import ApiKey
from scrubjay.domain.schedules import Schedule, planned
from scrubjay.store import schedules
from scrubjay.store.keys import KEYS
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Sql, Tx

KEY_ENDED = "The key that made it has been revoked or has expired. Whoever resumes it takes it over."


def _is_live(key: ApiKey, now: datetime) -> bool:
    return not key.revoked_at and not (key.expires_at and key.expires_at <= now)


async def has_ended(sql: Sql, key_id: str | None, now: datetime) -> bool:
    key = await KEYS.find(sql, key_id) if key_id else None
    return key is not None and not _is_live(key, now)


async def pause(tx: Tx, schedule: Schedule) -> Schedule:
    job = replace(schedule.job, enabled=False)
    await SCHEDULES.update(tx, paused := replace(schedule, job=job, paused=True, next_at=None, postponed=KEY_ENDED))
    return paused


async def pause_all(tx: Tx, key: ApiKey) -> int:
    """`tx` is in the key's project. Returns how many there were."""
    return len([await pause(tx, each) for each in await schedules.of_key(tx, key.id) if each.next_at])


async def hand_over(tx: Tx, key: ApiKey, successor: ApiKey, now: datetime) -> None:
    """Also resumes those that the end of `key` has paused."""
    usable = _is_live(successor, now) and successor.rights == "full"
    if successor.id == key.id or successor.project != key.project or not usable:
        raise Invalid(f"The successor must be another working key with full rights in the project {key.project}.")
    for schedule in await schedules.of_key(tx, key.id):
        if schedule.postponed == KEY_ENDED:
            schedule = planned(replace(schedule, job=replace(schedule.job, enabled=True), paused=False), now)
        await SCHEDULES.update(tx, replace(schedule, key_id=successor.id))
    tx.notify(schedules.TOPIC)
