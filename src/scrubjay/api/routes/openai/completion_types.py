"""The types of chat completions and of their chunks."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from scrubjay.api.routes.openai.errors import ErrorJson


class CachedTokensJson(TypedDict):
    cached_tokens: int


class ReasoningTokensJson(TypedDict):
    reasoning_tokens: int


class CompletionUsageJson(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: CachedTokensJson
    completion_tokens_details: ReasoningTokensJson
    cost_usd: float | None


class CalledFunctionJson(TypedDict):
    name: str
    arguments: str


class CompletionCallJson(TypedDict):
    id: str
    type: Literal["function"]
    function: CalledFunctionJson


class ChunkCallJson(CompletionCallJson):
    index: int


class CompletionMessageJson(TypedDict):
    role: Literal["assistant"]
    content: str | None
    refusal: None
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[Sequence[CompletionCallJson]]


class CompletionDeltaJson(TypedDict, total=False):
    role: Literal["assistant"]
    content: str
    reasoning_content: str
    tool_calls: Sequence[ChunkCallJson]


class ChoiceJson(TypedDict):
    index: int
    message: CompletionMessageJson
    finish_reason: str
    logprobs: None


class ChunkChoiceJson(TypedDict):
    index: int
    delta: CompletionDeltaJson
    finish_reason: str | None


class CompletionHeadJson(TypedDict):
    id: str
    created: int
    model: str
    ignored_settings: NotRequired[Sequence[str]]


class ChatCompletionJson(CompletionHeadJson):
    object: Literal["chat.completion"]
    choices: Sequence[ChoiceJson]
    usage: CompletionUsageJson


class ChatCompletionChunkJson(CompletionHeadJson):
    object: Literal["chat.completion.chunk"]
    choices: Sequence[ChunkChoiceJson]
    usage: NotRequired[CompletionUsageJson]


CompletionEventJson = ChatCompletionChunkJson | ErrorJson
