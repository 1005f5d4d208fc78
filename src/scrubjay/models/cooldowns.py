"""Remembers what has been failing, so that turns go straight to a fallback. Kept in a file across restarts."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from scrubjay.domain.errors import FailureKind, ModelError
from scrubjay.models.json_cache import JsonCache

_HOUR = 3600
_SHORT = (30, 60, 300)
_LONG = (5 * _HOUR, 10 * _HOUR, 20 * _HOUR, 24 * _HOUR)
_DURATIONS: dict[FailureKind, tuple[int, ...]] = {
    "rate_limit": _SHORT,
    "timeout": _SHORT,
    "server_error": _SHORT,
    "auth": _SHORT,
    "billing": _LONG,
    "auth_permanent": _LONG,
}
_PER_MODEL = ("rate_limit", "timeout", "server_error")  # other failures block the key for all of its models
_FORGET_AFTER = 24 * _HOUR
_PROBE_EVERY, _PROBE_WITHIN = 30, 120


class Cooldown(Struct):
    kind: FailureKind
    failures: int
    until: float
    tried_at: float


class Cooldowns:
    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self._cache = JsonCache(path, Cooldown)
        self._clock = clock

    def blocking(self, credential: str, model: str, *, probe: bool) -> Cooldown | None:
        """Why the model should be skipped. With `probe`, a call is let through now and then near the end."""
        now = self._clock()
        entries = self._cache.entries
        for entry in (entries.get(credential), entries.get(f"{credential} {model}")):
            if entry and now < entry.until:
                if not (probe and entry.until - now <= _PROBE_WITHIN and now - entry.tried_at >= _PROBE_EVERY):
                    return entry
                entry.tried_at = now
        return None

    def failed(self, credential: str, model: str, error: ModelError) -> None:
        if error.kind not in _DURATIONS:
            return
        now, durations, entries = self._clock(), _DURATIONS[error.kind], self._cache.entries
        for stale in [name for name, old in entries.items() if now > max(old.until, old.tried_at + _FORGET_AFTER)]:
            del entries[stale]
        name = f"{credential} {model}" if error.kind in _PER_MODEL else credential
        last = entries.get(name)
        if last and now < last.until:
            last.tried_at = now
            return
        failures = last.failures + 1 if last and _DURATIONS.get(last.kind) == durations else 1
        requested = min(error.retry_after or 0, _FORGET_AFTER)
        duration = max(durations[min(failures, len(durations)) - 1], requested)
        # No probe may come before the time that the provider named.
        entries[name] = Cooldown(error.kind, failures, now + duration, now + max(0, requested - _PROBE_EVERY))
        self._cache.save()

    def succeeded(self, credential: str, model: str) -> None:
        entries = self._cache.entries
        if entries and any([entries.pop(name, None) for name in (credential, f"{credential} {model}")]):  # noqa: C419
            self._cache.save()
