"""What a model call costs."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import astuple

from scrubjay.domain.prompts import Usage
from scrubjay.domain.records import now
from scrubjay.models.model_data import ModelEntry

PerMillion = Annotated[float, Meta(ge=0, le=100_000)]

_MAX_TOKENS = 10**9  # of one call, so that a provider's wrong count can't overflow the ledger


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens. Cached tokens with no price of their own cost as much as other input."""

    input: PerMillion
    output: PerMillion = 0
    cache_read: PerMillion | None = None
    cache_write: PerMillion | None = None

    def cost(self, usage: Usage) -> float:
        read, written = usage.cached_tokens, usage.cache_write_tokens
        parts = (
            max(usage.prompt_tokens - read - written, 0) * self.input,
            read * (self.input if self.cache_read is None else self.cache_read),
            written * (self.input if self.cache_write is None else self.cache_write),
            usage.completion_tokens * self.output,
        )
        return round(sum(parts) / 1e6, 9)


FREE = Price(0)


def listed_price(entry: ModelEntry, prompt_tokens: int) -> Price | None:
    """From an entry of `genai-prices`, whose rates can depend on the time and on the length of the prompt."""
    rates = entry.rates_at(now())
    if not rates and entry.id.endswith(":free"):  # other entries with no rates include models that are paid for
        return FREE
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
    fresh, output, read, written = (rates[name].for_prompt(prompt_tokens) if name in rates else None for name in names)
    return None if fresh is None else Price(fresh, output or 0, read, written)


def plausible(usage: Usage) -> Usage:
    """The counts within bounds. A negative one would pay money back."""
    prompt, completion, cached, cache_write, reasoning = (
        min(max(count, 0), _MAX_TOKENS) for count in astuple(usage)[:-1]
    )
    return Usage(prompt, completion, cached, cache_write, reasoning)


def runs_here(kind: str, url: str, name: str) -> bool:
    """Other servers on this machine may be gateways to a paid service, and so are Ollama's cloud models."""
    on_loopback = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1", "0.0.0.0")
    return on_loopback and kind in ("ollama", "vllm", "lmstudio") and not name.endswith((":cloud", "-cloud"))
