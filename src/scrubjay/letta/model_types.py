"""The types of model settings as the API shows them."""

from typing import Literal, NotRequired, TypedDict

from scrubjay.domain.agents import CompactionMode
from scrubjay.domain.records import Json


class ReasoningJson(TypedDict):
    reasoning_effort: str | None


class ThinkingJson(TypedDict):
    type: Literal["enabled", "disabled"]
    budget_tokens: NotRequired[int]
    clear_thinking: NotRequired[bool]


class ThinkingConfigJson(TypedDict):
    include_thoughts: bool
    thinking_budget: int


class ModelSettingsJson(TypedDict):
    """The `provider_type` decides which of the optional fields are there."""

    provider_type: str
    temperature: float
    max_output_tokens: int | None
    parallel_tool_calls: bool
    reasoning: NotRequired[ReasoningJson]
    thinking: NotRequired[ThinkingJson]
    thinking_config: NotRequired[ThinkingConfigJson]
    effort: NotRequired[str | None]
    verbosity: NotRequired[str | None]
    response_format: NotRequired[Json | None]
    response_schema: NotRequired[Json | None]
    strict: NotRequired[bool]


class LlmConfigJson(TypedDict):
    model: str
    handle: str | None
    display_name: str
    model_endpoint_type: str
    model_endpoint: str | None
    provider_name: str
    provider_category: str
    context_window: int
    put_inner_thoughts_in_kwargs: bool
    temperature: float
    max_tokens: int | None
    enable_reasoner: bool
    max_reasoning_tokens: int
    reasoning_effort: str | None
    effort: str | None
    frequency_penalty: float | None
    verbosity: str | None
    parallel_tool_calls: bool
    response_format: Json | None
    strict: bool


class EmbeddingConfigJson(TypedDict):
    handle: str
    embedding_model: str
    embedding_endpoint_type: str
    embedding_endpoint: str | None
    embedding_dim: int
    embedding_chunk_size: int
    batch_size: int


class CompactionSettingsJson(TypedDict):
    mode: CompactionMode
    model: str | None
    prompt: str | None
    prompt_acknowledgement: bool
    clip_chars: int | None
    sliding_window_percentage: float
    model_settings: ModelSettingsJson | None
