"""What every stored record has: an id and its dates."""

import os
import random
import re
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct, field

Json = dict[str, Any]

DEFAULT_PROJECT = "default"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# These ids start with a clock that ticks every 17 ms, so new ones share the pages of an index. Random ones would each
# dirty a page of their own. 90 random bits follow.
_OF_EVERY_TURN = frozenset(("message", "run", "step"))
# Ids name things and guard nothing. A generator of our own is immune to a host program's random.seed().
_random = random.Random()
if hasattr(os, "register_at_fork"):  # or every child of a program that imported us would make the same ids
    os.register_at_fork(after_in_child=_random.seed)


def now() -> datetime:
    return datetime.now(UTC)


def micros(moment: datetime) -> int:
    """A time as the store's columns hold it. One with no zone is read as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def from_micros(value: int) -> datetime:
    return _EPOCH + value * _MICROSECOND


def new_id(prefix: str) -> str:
    """`prefix`, a hyphen, and a UUID in the form of version 4, which Letta's clients check for."""
    lead = (time.time_ns() >> 24) & 0xFFFFFFFF if prefix in _OF_EVERY_TURN else _random.getrandbits(32)
    h = f"{_random.getrandbits(92):023x}"
    return f"{prefix}-{lead:08x}-{h[:4]}-4{h[4:7]}-{'89ab'[int(h[7], 16) & 3]}{h[8:11]}-{h[11:]}"


def is_id(prefix: str, text: str) -> bool:
    return text.startswith(f"{prefix}-") and _UUID.fullmatch(text, len(prefix) + 1) is not None


def fields_of(record: object, *names: str) -> Json:
    return {name: getattr(record, name) for name in names}


class Value(Struct, frozen=True, omit_defaults=True):
    """An immutable value. Defaults are left out of the store, so changing one needs a migration."""


class Record(Value, kw_only=True, frozen=True):
    id: str
    created_at: datetime = field(default_factory=now)
    updated_at: datetime | None = None
