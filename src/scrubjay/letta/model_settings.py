"""Model settings in the shapes that Letta gives each provider, and its older `llm_config` and `embedding_config`."""

from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from scrubjay.domain.agents import CompactionMode, CompactionSettings
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.prompts import ModelInfo, ModelSettings
from scrubjay.domain.records import Json, Value
from scrubjay.letta.fields import Count, Name, Positive, given
from scrubjay.letta.model_types import CompactionSettingsJson, EmbeddingConfigJson, LlmConfigJson, ModelSettingsJson
from scrubjay.models.known_models import capabilities_of

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Verbosity = Literal["low", "medium", "high"]
Temperature = Annotated[float, Meta(ge=0, le=100)]

THINKING_BUDGET = 1024  # when thinking is turned on with no budget

_Field = Literal[
    "reasoning", "thinking", "thinking_config", "effort", "verbosity", "response_format", "response_schema", "strict"
]
_Shape = tuple[_Field, ...]

_OPENAI: _Shape = ("reasoning", "response_format", "strict")
_ANTHROPIC: _Shape = ("thinking", "effort", "verbosity", "response_format", "strict")
_GOOGLE: _Shape = ("thinking_config", "response_schema")
_PLAIN = ("azure", "xai", "groq", "deepseek", "together", "bedrock", "openrouter")
# The fields of each provider's shape, besides those that all have.
_SHAPES: dict[str, _Shape] = {
    "openai": _OPENAI,
    "sglang": _OPENAI,
    "anthropic": _ANTHROPIC,
    "moonshot_coding": _ANTHROPIC,
    "google_ai": _GOOGLE,
    "google_vertex": _GOOGLE,
    "moonshot": ("response_format", "strict"),
    "zai": ("thinking", "response_format"),
    "chatgpt_oauth": ("reasoning",),
    "baseten": (),
    **dict.fromkeys(_PLAIN, ("response_format",)),
}


class ResponseFormat(Value, frozen=True):
    type: Literal["text", "json_object", "json_schema"] | None = None
    json_schema: Json | None = None

    def stored(self) -> Json:
        kind = self.type or ("text" if self.json_schema is None else "json_schema")
        if kind != "json_schema":
            return {"type": kind}
        if not self.json_schema:
            raise Malformed("A response format of type json_schema needs a json_schema.")
        return {"type": kind, "json_schema": self.json_schema}


class Reasoning(Value, frozen=True):
    reasoning_effort: ReasoningEffort | None = None


class Thinking(Value, frozen=True):
    type: Literal["enabled", "disabled"] = "enabled"
    budget_tokens: Count | None = None
    clear_thinking: bool | None = None


class ThinkingConfig(Value, frozen=True):
    thinking_budget: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None  # -1: the model decides
    include_thoughts: bool | None = None


def _refuse(body: Value, *names: str) -> None:
    for name in names:
        if getattr(body, name):
            raise Invalid(f"The model setting {name} is not supported.")


class SettingsInput(Value, frozen=True):
    """The fields of every provider's shape. Each takes effect whichever shape it comes in."""

    provider_type: str | None = None
    temperature: Temperature | None = None
    max_output_tokens: Positive | None = None
    parallel_tool_calls: bool | None = None
    strict: bool | None = None
    verbosity: Verbosity | None = None
    effort: Effort | None = None
    reasoning: Reasoning | None = None
    thinking: Thinking | None = None
    thinking_config: ThinkingConfig | None = None
    response_format: ResponseFormat | UnsetType | None = UNSET
    response_schema: ResponseFormat | UnsetType | None = UNSET
    tool_call_parser: str | None = None

    def over(self, base: ModelSettings) -> ModelSettings:
        _refuse(self, "tool_call_parser")
        if self.provider_type is not None and self.provider_type not in _SHAPES:
            raise Malformed(f"provider_type is one of {', '.join(sorted(_SHAPES))}; not {self.provider_type!r}.")
        changes = given(
            self, "provider_type", "temperature", "max_output_tokens", "parallel_tool_calls", "strict", "verbosity"
        )
        if effort := self.effort or (self.reasoning and self.reasoning.reasoning_effort):
            changes["reasoning_effort"] = effort
        for answer in (self.response_schema, self.response_format):
            if answer is not UNSET:
                changes["response_format"] = answer and answer.stored()
        return replace(base, **changes, thinking_budget=self._budget(base.thinking_budget))

    def _budget(self, present: int | None) -> int | None:
        if self.thinking:
            _refuse(self.thinking, "clear_thinking")
            return (self.thinking.budget_tokens or present or THINKING_BUDGET) if self.thinking.type == "enabled" else 0
        if self.thinking_config:
            _refuse(self.thinking_config, "include_thoughts")
            budget = self.thinking_config.thinking_budget
            return present if budget is None else None if budget < 0 else budget
        return present


class LlmConfig(Value, frozen=True):
    model: Name
    context_window: Positive | None = None
    handle: str | None = None
    model_endpoint: str | None = None
    model_endpoint_type: str | None = None
    provider_name: str | None = None
    temperature: Temperature | None = None
    max_tokens: Positive | None = None
    parallel_tool_calls: bool | None = None
    strict: bool | None = None
    verbosity: Verbosity | None = None
    frequency_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None
    reasoning_effort: ReasoningEffort | None = None
    effort: Effort | None = None
    enable_reasoner: bool | None = None
    max_reasoning_tokens: Count | None = None
    response_format: ResponseFormat | None = None
    return_logprobs: bool | None = None
    return_token_ids: bool | None = None
    tool_call_parser: str | None = None

    def settings(self) -> ModelSettings:
        _refuse(self, "return_logprobs", "return_token_ids", "tool_call_parser")
        return ModelSettings(
            **given(self, "temperature", "parallel_tool_calls", "strict", "verbosity", "frequency_penalty"),
            max_output_tokens=self.max_tokens,
            reasoning_effort=self.effort or self.reasoning_effort,
            # Letta's configs have the reasoner enabled with a budget of 0 for models that can't think.
            thinking_budget=(self.max_reasoning_tokens or None) if self.enable_reasoner is not False else None,
            response_format=self.response_format.stored() if self.response_format else None,
        )


class EmbeddingConfig(Value, frozen=True):
    embedding_model: Name
    handle: str | None = None
    embedding_endpoint: str | None = None
    embedding_endpoint_type: str | None = None
    embedding_chunk_size: Positive | None = None


class CompactionInput(Value, frozen=True):
    mode: CompactionMode | None = None
    model: Name | None = None
    model_settings: SettingsInput | None = None
    prompt: str | None = None
    prompt_acknowledgement: bool | None = None
    clip_chars: Positive | UnsetType | None = UNSET  # null: never clip
    sliding_window_percentage: Annotated[float, Meta(gt=0, le=1)] | None = None

    def over(self, base: CompactionSettings) -> CompactionSettings:
        changes = given(self, "mode", "model", "prompt", "prompt_acknowledgement", "sliding_window_percentage")
        if self.model_settings:
            changes["model_settings"] = self.model_settings.over(base.model_settings or ModelSettings())
        return replace(base, **changes, clip_chars=base.clip_chars if self.clip_chars is UNSET else self.clip_chars)


_EFFORTS, _REASONING_EFFORTS = get_args(Effort), get_args(ReasoningEffort)


def _shape_field(name: str, shape: str, settings: ModelSettings) -> Any:
    effort, budget = settings.reasoning_effort, settings.thinking_budget
    match name:
        case "reasoning":
            effort = "xhigh" if effort == "max" else effort
            return {"reasoning_effort": "low" if (effort, shape) == ("minimal", "chatgpt_oauth") else effort}
        case "effort":
            return effort if effort in _EFFORTS else None
        case "thinking":
            size = {"clear_thinking": False} if shape == "zai" else {"budget_tokens": budget or THINKING_BUDGET}
            return {"type": "enabled" if budget else "disabled", **size}
        case "thinking_config":
            return {"include_thoughts": False, "thinking_budget": -1 if budget is None else budget}
        case "response_schema":
            return settings.response_format
        case _:
            return getattr(settings, name)


def settings_json(settings: ModelSettings, model: ModelInfo | None = None) -> ModelSettingsJson:
    """In the shape that they were given in, or else that of the model's protocol."""
    shape = settings.provider_type or ("anthropic" if model and model.kind == "anthropic" else "openai")
    if shape == "openai" and not settings.reasoning_effort and model and capabilities_of(model.name).never_reasons:
        # Letta's default. Clients send back what they read, so it is shown only where it can have no effect.
        settings = replace(settings, reasoning_effort="minimal")
    shown: ModelSettingsJson = {
        "provider_type": shape,
        "temperature": 1.0 if settings.temperature is None else settings.temperature,
        "max_output_tokens": settings.max_output_tokens or (model.max_output_tokens if model else None),
        "parallel_tool_calls": settings.parallel_tool_calls,
    }
    for name in _SHAPES.get(shape, ()):
        shown[name] = _shape_field(name, shape, settings)
    return shown


def llm_config_json(model: ModelInfo, settings: ModelSettings, context_window: int | None) -> LlmConfigJson:
    effort = settings.reasoning_effort
    return {
        "model": model.name,
        "handle": model.handle or None,
        "display_name": model.name,
        "model_endpoint_type": "anthropic" if model.kind == "anthropic" else "openai",
        "model_endpoint": model.endpoint or settings.endpoint,
        "provider_name": model.provider,
        "provider_category": "base",
        "context_window": context_window or model.context_window,
        "put_inner_thoughts_in_kwargs": False,
        "temperature": 1.0 if settings.temperature is None else settings.temperature,
        "max_tokens": settings.max_output_tokens or model.max_output_tokens,
        "enable_reasoner": bool(settings.thinking_budget) or effort not in (None, "none"),
        "max_reasoning_tokens": settings.thinking_budget or 0,
        "reasoning_effort": effort if effort in _REASONING_EFFORTS and model.kind != "anthropic" else None,
        "effort": effort if effort in _EFFORTS and model.kind == "anthropic" else None,
        "frequency_penalty": settings.frequency_penalty,
        "verbosity": settings.verbosity,
        "parallel_tool_calls": settings.parallel_tool_calls,
        "response_format": settings.response_format,
        "strict": settings.strict,
    }


def embedding_config_json(model: ModelInfo, chunk_size: int | None) -> EmbeddingConfigJson:
    return {
        "handle": model.handle,
        "embedding_model": model.name,
        "embedding_endpoint_type": "openai" if model.endpoint else "hugging-face",
        "embedding_endpoint": model.endpoint,
        "embedding_dim": model.dimensions or 0,
        "embedding_chunk_size": chunk_size or 300,
        "batch_size": 32,
    }


def compaction_json(settings: CompactionSettings) -> CompactionSettingsJson:
    return {
        "mode": settings.mode,
        "model": settings.model,
        "prompt": settings.prompt,
        "prompt_acknowledgement": settings.prompt_acknowledgement,
        "clip_chars": settings.clip_chars,
        "sliding_window_percentage": settings.sliding_window_percentage,
        "model_settings": settings_json(settings.model_settings) if settings.model_settings else None,
    }
