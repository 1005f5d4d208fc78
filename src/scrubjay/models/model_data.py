"""Windows and prices of public models, from the data in `genai-prices`.

Importing that package takes most of a second and up to 100 MB. So a child process writes its data out as JSON, once
for each version, and the server reads only that.
"""

import asyncio
import logging
import re
import sys
import zlib
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from importlib.util import find_spec
from itertools import takewhile, zip_longest
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from scrubjay.models.json_cache import write_atomically
from scrubjay.models.known_models import base_name

log = logging.getLogger(__name__)

_EXPORTER = Path(__file__).with_name("model_data_export.py")
_EXPORT_SECONDS = 60
_MAX_REMEMBERED = 4096
_WORD = re.compile(r"[a-z]+|\d+")
_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?=[-:]|$)")
# By maker, the names that the package prices but doesn't recognise as that maker's.
_MORE_NAMES = {
    "openai": re.compile(r"text-embedding-(3|ada)-|chatgpt-|codex-|computer-use|ft:gpt-"),
    "cohere": re.compile(r"embed-v\d"),
    "perplexity": re.compile(r"sonar(-|$)"),
    "zai": re.compile(r"glm-\d"),
}


class Clause(Struct, frozen=True):
    """A test of a model's name in lower case. One field is set."""

    equals: str | None = None
    starts_with: str | None = None
    ends_with: str | None = None
    contains: str | None = None
    regex: str | None = None
    or_: tuple["Clause", ...] = ()
    and_: tuple["Clause", ...] = ()

    def matches(self, name: str) -> bool:
        if self.equals is not None:
            return name == self.equals.lower()
        if self.starts_with is not None:
            return name.startswith(self.starts_with.lower())
        if self.ends_with is not None:
            return name.endswith(self.ends_with.lower())
        if self.contains is not None:
            return self.contains.lower() in name
        if self.regex is not None:
            return re.search(self.regex, name) is not None
        if self.and_:
            return all(clause.matches(name) for clause in self.and_)
        return any(clause.matches(name) for clause in self.or_)


class Rate(Struct, frozen=True, array_like=True):
    base: float
    tiers: tuple[tuple[int, float], ...] = ()  # ascending; a longer prompt than the first pays the second throughout

    def for_prompt(self, prompt_tokens: int) -> float:
        return next((price for start, price in reversed(self.tiers) if prompt_tokens > start), self.base)


class PricePeriod(Struct, frozen=True):
    rates: dict[str, Rate]  # by the package's names, such as `input_mtok`: dollars for a million tokens
    start_date: date | None = None
    hours: tuple[time, time] | None = None  # of each day, in UTC

    def holds_at(self, when: datetime) -> bool:
        when = when.astimezone(UTC)
        if self.hours is None:
            return self.start_date is None or when.date() >= self.start_date
        (start, end), now = self.hours, when.time()
        return start <= now < end if start <= end else not end <= now < start


class ModelEntry(Struct, frozen=True):
    provider: str  # the package's id of the service whose entry this is
    id: str
    match: Clause
    prices: tuple[PricePeriod, ...]
    window: int | None = None

    def rates_at(self, when: datetime) -> dict[str, Rate]:
        return next((period for period in reversed(self.prices) if period.holds_at(when)), self.prices[0]).rates


class _Service(Struct, frozen=True):
    api_pattern: str
    model_match: Clause | None  # the names of the models that it makes
    fallbacks: tuple[str, ...]  # the services whose models it resells at their prices
    models: Raw  # decoded when a name is first looked up there
    windows: Raw  # by id, which is far quicker to decode


def _decode(raw: bytes) -> dict[str, _Service]:
    return msgspec.json.decode(raw, type=dict[str, _Service])


def _cache_file() -> Path:
    from platformdirs import user_cache_path

    spec = find_spec("genai_prices")
    data = Path((spec and spec.origin) or "genai_prices").with_name("data.py")
    version = zlib.crc32(_EXPORTER.read_bytes(), zlib.crc32(data.read_bytes()))
    return user_cache_path("scrubjay") / f"genai-prices-{version:08x}.json"


def _read_cache() -> dict[str, _Service]:
    try:
        return _decode(_cache_file().read_bytes())
    except (OSError, msgspec.DecodeError):
        return {}


def _save(raw: bytes) -> None:
    with suppress(OSError):
        write_atomically(_cache_file(), raw)


async def _export() -> bytes:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", _EXPORTER, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
    )
    try:
        output, errors = await asyncio.wait_for(child.communicate(), _EXPORT_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode:
        raise OSError(errors.decode(errors="replace").strip().rpartition("\n")[2])
    return output


async def _fill_cache() -> dict[str, _Service]:
    services = _decode(raw := await _export())
    await asyncio.to_thread(_save, raw)
    return services


class ModelData:
    """Until `load` has been awaited, it knows the models only if they were exported before."""

    def __init__(self) -> None:
        self._loaded = False
        self._lock = asyncio.Lock()
        self._known: dict[str, _Service] | None = None
        self._models: dict[str, tuple[ModelEntry, ...]] = {}
        self.find = lru_cache(_MAX_REMEMBERED)(self._find)
        self.window = lru_cache(_MAX_REMEMBERED)(self._window)
        self.service_at = lru_cache(_MAX_REMEMBERED)(self._service_at)

    async def load(self) -> None:
        if self._loaded:
            return
        async with self._lock:
            if not (self._loaded or self._known):
                try:
                    self._known = await asyncio.to_thread(_read_cache) or await _fill_cache()
                except (OSError, msgspec.DecodeError) as error:
                    log.warning("Models' windows and prices can't be read from genai-prices: %r", error)
                for remembered in (self.find, self.window, self.service_at):
                    remembered.cache_clear()
            self._loaded = True

    @property
    def _services(self) -> dict[str, _Service]:
        if self._known is None:
            self._known = _read_cache()
        return self._known

    def _service_at(self, url: str) -> str | None:
        return next((name for name, each in self._services.items() if re.match(each.api_pattern, url)), None)

    def _makers(self, name: str) -> list[str]:
        found = [key for key, each in self._services.items() if each.model_match and each.model_match.matches(name)]
        return found + [key for key, names in _MORE_NAMES.items() if key in self._services and names.match(name)]

    def _find(self, service: str | None, name: str) -> ModelEntry | None:
        """The model's entry at a service. With no service, the entry at the model's maker."""
        name, base = name.lower(), base_name(name)
        if service is None:
            sources, spellings = self._makers(base), [base]
        else:
            sources = [service, *self._services[service].fallbacks] if service in self._services else []
            spellings = [name, name.rpartition("/")[2], base]
        for spelling in dict.fromkeys((*spellings, *(_COMPACT_DATE.sub(r"-\1-\2-\3", each) for each in spellings))):
            for source in sources:
                for entry in self._entries(source):
                    if entry.match.matches(spelling):
                        return entry
        return None

    def _window(self, service: str | None, name: str) -> int | None:
        """Many entries have no window, and new models have no entry, so their nearest kin stand in for them."""
        for entry in (self.find(service, name), self.find(None, name)):
            if entry and entry.window:
                return entry.window
        base = base_name(name)
        if not (service or self._makers(base)):
            return None  # it may be anyone's model, served at any size
        words, windows = _WORD.findall(base), defaultdict[int, list[int]](list)
        for each in self._services.values():
            for other, window in msgspec.json.decode(each.windows, type=dict[str, int]).items():
                if words and words[0] in other:
                    pairs = zip_longest([*words, ""], [*_WORD.findall(base_name(other)), ""])
                    windows[len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))].append(window)
        nearest = sorted(windows[shared]) if (shared := max(windows, default=0)) else None
        return nearest[(len(nearest) - 1) // 2] if nearest else None

    def _entries(self, service: str) -> tuple[ModelEntry, ...]:
        if service not in self._models:
            self._models[service] = msgspec.json.decode(self._services[service].models, type=tuple[ModelEntry, ...])
        return self._models[service]
