"""What goes to a model and what comes back, whatever the provider."""

from collections.abc import Sequence
from operator import add
from typing import Literal

from msgspec.structs import astuple, replace

from scrubjay.domain.errors import FailureKind
from scrubjay.domain.messages import Message, Part
from scrubjay.domain.records import Json, Value


class ModelSettings(Value, frozen=True):
    """None leaves the choice to the provider."""

    temperature: float | None = None
    max_output_tokens: int | None = None
    parallel_tool_calls: bool = True
    reasoning_effort: str | None = None
    thinking_budget: int | None = None  # 0 turns thinking off
    verbosity: str | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repeat_penalty: float | None = None  # as llama.cpp and Ollama name it
    repetition_penalty: float | None = None  # as vLLM and OpenRouter do
    logit_bias: dict[str, float] | None = None
    stop: list[str] | None = None
    seed: int | None = None
    response_format: Json | None = None  # {"type": "text" | "json_object" | "json_schema", "json_schema": {...}}
    strict: bool = False
    endpoint: str | None = None  # the OpenAI-style address of a `custom/NAME` handle; gets no provider's key
    public_only: bool = False  # whoever set `endpoint` may not reach private addresses
    provider_type: str | None = None  # the shape in which an API client gave these settings, and gets them back


class ModelInfo(Value, frozen=True):
    handle: str  # provider/name
    provider: str
    name: str
    kind: str  # the protocol: "openai" or "anthropic"
    endpoint: str | None
    context_window: int
    max_output_tokens: int | None = None
    dimensions: int | None = None  # of an embedding model


class ToolSpec(Value, frozen=True):
    name: str
    description: str
    parameters: Json  # JSON Schema of an object


class Prompt(Value, frozen=True):
    system: str
    messages: Sequence[Message]  # roles user, assistant and tool only; every call is followed by its result
    tools: Sequence[ToolSpec] = ()
    require_tool: bool = False
    settings: ModelSettings = ModelSettings()
    context_window: int | None = None  # of the turn, for a provider that is told what size to load a model at


class Usage(Value, frozen=True):
    prompt_tokens: int = 0  # cached ones included
    completion_tokens: int = 0  # reasoning included
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None  # None: the price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        """The cost of a sum is known only if that of each part is."""
        if _NO_USAGE in (self, other):
            return other if self == _NO_USAGE else self
        cost = None if self.cost_usd is None or other.cost_usd is None else round(self.cost_usd + other.cost_usd, 9)
        return replace(Usage(*map(add, astuple(self)[:-1], astuple(other)[:-1])), cost_usd=cost)


_NO_USAGE = Usage()


class Delta(Value, frozen=True):
    """Part of a reply that is being streamed.

    A call's first delta has its `name`; every delta of it has its `call_id`, and `text` is the next part of its
    arguments. `restart` withdraws all earlier deltas, because the model is being asked again. A `text` delta with a
    `call_id` is part of what that `send_message` call says.
    """

    kind: Literal["text", "reasoning", "call", "restart"]
    text: str = ""
    call_id: str | None = None
    name: str | None = None


class Attempt(Value, frozen=True):
    """A model of the chain that failed, or was skipped while it cooled down."""

    model: str
    kind: FailureKind
    reason: str


class Retry(Value, frozen=True):
    """A try that failed, after which the same model was asked again."""

    model: str
    kind: FailureKind
    status: int | None = None


class RequestForm(Value, frozen=True):
    """How a prompt was written for its provider."""

    protocol: str
    fixups: tuple[str, ...] = ()  # their ids


class Completion(Value, frozen=True):
    model: str  # the handle that answered
    parts: tuple[Part, ...]  # Reasoning, Text and ToolCall; never empty unless `truncated`
    usage: Usage = Usage()
    truncated: bool = False  # it stopped at the output limit
    attempts: tuple[Attempt, ...] = ()
    stale_reasoning: bool = False  # the provider took the prompt only without its earlier reasoning
    form: RequestForm | None = None  # None for a local model
