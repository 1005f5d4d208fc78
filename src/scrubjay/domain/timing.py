"""When things are due: durations, moments, zones, cron expressions and daily windows."""

import os
import re
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from scrubjay.domain.errors import Malformed

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,6})?)\s*([smhdw])\s*")
_MAX_DURATION = timedelta(days=36_500)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def duration(text: str) -> timedelta:
    """Reads `90s`, `30m`, `1h30m`, `2d` or `1w`."""
    terms = text.strip().lower()
    if not terms or len(terms) > 64 or _TERM.sub("", terms):
        raise Malformed(f"{text[:64]!r} is not a duration. Write it like 90s, 30m, 1h30m or 2d.")
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in _TERM.findall(terms))
    if seconds > _MAX_DURATION.total_seconds():
        raise Malformed(f"{text!r} is longer than 100 years.")
    return timedelta(seconds=seconds)


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone(name: str) -> ZoneInfo:
    """An IANA zone, in any letter case."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        if known := _zone_names().get(name.strip().lower()):
            return ZoneInfo(known)
        raise Malformed(f"{name[:64]!r} is not a time zone. Use an IANA name, such as Europe/Oslo.") from None


@cache
def host_zone() -> str:
    for source in (os.environ.get("TZ", "").removeprefix(":"), os.path.realpath("/etc/localtime")):
        try:
            return str(ZoneInfo(source.rpartition("zoneinfo/")[2])).replace("Etc/UTC", "UTC")
        except (KeyError, ValueError, OSError):
            continue
    return "UTC"


def moment(value: object, tz: str | None = None) -> datetime:
    """An ISO 8601 time, as text or as TOML gives it. One with no offset is in `tz`, or else in UTC."""
    local = zone(tz or "UTC")
    try:
        read = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value).strip().upper())
        if isinstance(value, date | str) and 1970 <= read.year < 3000:
            return read.astimezone(UTC) if read.tzinfo else _first_instant(read, local)
    except ValueError:
        pass
    raise Malformed(f"{str(value)[:64]!r} is not a time from 1970 to 2999. Write it like 2027-01-04T09:00.")


def _fields(expression: str) -> list[str]:
    """With the seconds first, whether or not the expression has them."""
    fields = _NICKNAMES.get(expression.strip().lower(), expression).split()
    return ["0", *fields] if len(fields) == 5 else fields


def is_on_the_hour(expression: str) -> bool:
    """Whether it is one of the hourly expressions that everybody picks, and that would all fire together."""
    second, minute, hour, *_ = _fields(expression)
    return second == minute == "0" and hour.startswith("*")


def _first_instant(wall: datetime, tz: ZoneInfo) -> datetime:
    """When the clocks first show `wall`, or the end of the gap if they skip it."""
    while (instant := wall.replace(tzinfo=tz, fold=0).astimezone(UTC)).astimezone(tz).replace(tzinfo=None) != wall:
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return instant


@lru_cache(maxsize=1024)  # at the start, many jobs ask the same
def next_cron(expression: str, tz: str, after: datetime) -> datetime:
    """The first slot later than `after`.

    An expression that names its hour and minute follows the wall clock, so it fires once on the days that skip or
    repeat an hour. One with `*` in either field follows elapsed time.
    """
    from cronsim import CronSim, CronSimError

    fields, local = _fields(expression), zone(tz)
    shown = repr(expression[:100])
    if len(fields) != 6 or len(expression) > 500:
        raise Malformed(f"{shown} is not a cron expression: it needs 5 fields, or 6 with the seconds first.")
    by_wall_clock = not fields[1].startswith("*") and not fields[2].startswith("*")
    start = after.astimezone(local)
    try:
        for found in CronSim(" ".join(fields), start.replace(tzinfo=None) if by_wall_clock else start):
            slot: datetime = _first_instant(found, local) if by_wall_clock else found.astimezone(UTC)
            if slot > after:
                return slot
    except (CronSimError, AssertionError, TypeError) as error:  # cronsim lets the last two out for odd steps
        reason = str(error).lower() if isinstance(error, CronSimError) else "bad step"
        raise Malformed(f"{shown} is not a cron expression: {reason}.") from None
    raise Malformed(f"The cron expression {shown} never comes due.")


def next_on_grid(origin: datetime, step: timedelta, after: datetime) -> datetime:
    """The first of `origin + step`, `origin + 2 * step`, ... that is later than `after`."""
    return origin + step * max(1, (after - origin) // step + 1)


def minute_of_day(text: str) -> int:
    found = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|24:00", text.strip())
    if not found:
        raise Malformed(f"{text[:64]!r} is not a time of day. Write it like 08:30, up to 24:00.")
    return int(found[1]) * 60 + int(found[2]) if found[1] else 24 * 60


def within_hours(start: str, end: str, tz: str, when: datetime) -> bool:
    """From `start` up to but not including `end`, across midnight if need be. Equal ends mean never."""
    local = when.astimezone(zone(tz))
    first, last, minute = minute_of_day(start), minute_of_day(end), local.hour * 60 + local.minute
    return first <= minute < last if first <= last else minute >= first or minute < last
