"""What is known of well-known models, for when a provider's listing doesn't say."""

import re
from functools import lru_cache

from msgspec import Struct

DEFAULT_WINDOW = 32_768


class Capabilities(Struct, frozen=True):
    window: int | None = None  # tokens of prompt
    output: int | None = None
    dimensions: int | None = None
    reasons: bool = False  # one of OpenAI's reasoning models, which refuse `max_tokens`
    never_reasons: bool = False  # refuses `reasoning_effort` and `verbosity`
    fixed_sampling: bool = False  # refuses a temperature
    adaptive_thinking: bool = False  # Claude sets its own thinking budget


# The first pattern that matches the start of the name wins. OpenRouter writes Claude's versions with a dot.
_KNOWN = (
    (r"gpt-5.*-chat", Capabilities(128_000, 16_384)),
    (r"gpt-[5-9]", Capabilities(272_000, 128_000, reasons=True, fixed_sampling=True)),
    (r"gpt-4\.1", Capabilities(1_047_576, 32_768, never_reasons=True)),
    (r"gpt-4o|chatgpt-4o", Capabilities(128_000, 16_384, never_reasons=True)),
    (r"gpt-4-turbo", Capabilities(128_000, 4_096, never_reasons=True)),
    (r"gpt-4(-|$)", Capabilities(8_192, never_reasons=True)),
    (r"gpt-3\.5", Capabilities(16_385, 4_096, never_reasons=True)),
    (r"o[134](-|$)", Capabilities(200_000, 100_000, reasons=True, fixed_sampling=True)),
    (r"claude-3-(haiku|opus|sonnet)", Capabilities(200_000, 4_096)),
    (r"claude-3[-.]5", Capabilities(200_000, 8_192)),
    (r"claude-3|claude-\w+-4($|:|[-.][0-5]\b|-20)", Capabilities(200_000, 32_000)),
    (r"claude-\w+-4[-.]6", Capabilities(200_000, 64_000, adaptive_thinking=True)),
    (r"claude-", Capabilities(200_000, 64_000, adaptive_thinking=True, fixed_sampling=True)),
    (r"gemini-embedding", Capabilities(2_048, dimensions=3072)),
    (r"gemini-", Capabilities(1_048_576)),
    (r"text-embedding-3-large", Capabilities(8_191, dimensions=3072)),
    (r"text-embedding-(3-small|ada-002)", Capabilities(8_191, dimensions=1536)),
    (r"nomic-embed-text", Capabilities(2_048, dimensions=768)),
    (r"mxbai-embed-large", Capabilities(512, dimensions=1024)),
    (r"all-minilm", Capabilities(256, dimensions=384)),
)


@lru_cache(maxsize=1024)
def capabilities_of(name: str) -> Capabilities:
    base = name.rpartition("/")[2].lower()
    return next((known for pattern, known in _KNOWN if re.match(pattern, base)), Capabilities())
