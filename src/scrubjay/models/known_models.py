"""What `genai-prices` doesn't say of a family of models: its output limit, and the settings that it takes."""

import re
from functools import lru_cache

from msgspec import Struct


class Capabilities(Struct, frozen=True):
    output: int | None = None
    dimensions: int | None = None
    reasons: bool = False  # one of OpenAI's reasoning models, which refuse `max_tokens`
    never_reasons: bool = False  # refuses `reasoning_effort` and `verbosity`
    fixed_sampling: bool = False  # refuses a temperature
    adaptive_thinking: bool = False  # Claude sets its own thinking budget


# The first pattern that matches the start of the name wins. OpenRouter writes Claude's versions with a dot.
_KNOWN = (
    (r"gpt-5.*-chat", Capabilities(16_384)),
    (r"gpt-[5-9]", Capabilities(128_000, reasons=True, fixed_sampling=True)),
    (r"gpt-4\.1", Capabilities(32_768, never_reasons=True)),
    (r"gpt-4o|chatgpt-4o", Capabilities(16_384, never_reasons=True)),
    (r"gpt-4-turbo", Capabilities(4_096, never_reasons=True)),
    (r"gpt-4(-|$)", Capabilities(never_reasons=True)),
    (r"gpt-3\.5", Capabilities(4_096, never_reasons=True)),
    (r"o[134](-|$)", Capabilities(100_000, reasons=True, fixed_sampling=True)),
    (r"claude-3-(haiku|opus|sonnet)", Capabilities(4_096)),
    (r"claude-3[-.]5", Capabilities(8_192)),
    (r"claude-3|claude-\w+-4($|:|[-.][0-5]\b|-20)", Capabilities(32_000)),
    (r"claude-\w+-4[-.]6", Capabilities(64_000, adaptive_thinking=True)),
    (r"claude-", Capabilities(64_000, adaptive_thinking=True, fixed_sampling=True)),
    (r"gemini-embedding", Capabilities(dimensions=3072)),
    (r"text-embedding-3-large", Capabilities(dimensions=3072)),
    (r"text-embedding-(3-small|ada-002)", Capabilities(dimensions=1536)),
    (r"nomic-embed-text", Capabilities(dimensions=768)),
    (r"mxbai-embed-large", Capabilities(dimensions=1024)),
    (r"all-minilm", Capabilities(dimensions=384)),
)


# Bedrock writes `us.anthropic.claude-opus-4-1-v1:0`.
_BEDROCK_AFFIXES = re.compile(r"^([a-z-]+\.){1,2}(?=[a-z]\w*(-|$))|(-v\d+|-1)(:\w+)+$|(?<=\d)-v1$")


def base_name(name: str) -> str:
    """A model's name as its maker writes it, without what a gateway or a cloud adds."""
    return _BEDROCK_AFFIXES.sub("", name.rpartition("/")[2].lower()).replace("@", "-")


@lru_cache(maxsize=1024)
def capabilities_of(name: str) -> Capabilities:
    base = base_name(name)
    return next((known for pattern, known in _KNOWN if re.match(pattern, base)), Capabilities())
