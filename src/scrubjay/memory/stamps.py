"""The time that a model reads above each message. It depends only on the message, so the cached prefix holds."""

from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from scrubjay.domain.messages import Message, Text
from scrubjay.memory.search.english import WEEKDAYS


def in_zone(moment: datetime, timezone: str) -> datetime:
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    try:
        return moment.astimezone(ZoneInfo(timezone))
    except OverflowError:  # the first or last day of the calendar
        return moment


def day_of(moment: datetime, timezone: str) -> str:
    """Such as `Thursday 2026-12-31`."""
    local = in_zone(moment, timezone)
    return f"{WEEKDAYS[local.weekday()].title()} {local.date()}"  # %A would follow the locale


@lru_cache(8192)  # every step stamps its whole window
def stamp(moment: datetime, timezone: str) -> str:
    """A plain sentence, because a small model copies brackets or tags into its replies."""
    return f"The time is {day_of(moment, timezone)} {in_zone(moment, timezone):%H:%M %Z}."


def stamped(message: Message, timezone: str) -> Message:
    """`timezone` is for a message that was stored without one."""
    line, parts = stamp(message.created_at, message.timezone or timezone), message.parts
    if parts and type(first := parts[0]) is Text:
        return replace(message, parts=(Text(f"{line}\n\n{first.text}"), *parts[1:]))
    return replace(message, parts=(Text(line), *parts))
