"""The types of responses, their items and their events."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from scrubjay.api.routes.openai.completion_types import ReasoningTokensJson
from scrubjay.api.routes.openai.errors import ErrorDetailsJson
from scrubjay.domain.records import Json
from scrubjay.domain.runs import StopReason


class InputTokensDetailsJson(TypedDict):
    cached_tokens: int
    cache_write_tokens: int


class ResponseUsageJson(TypedDict):
    input_tokens: int
    input_tokens_details: InputTokensDetailsJson
    output_tokens: int
    output_tokens_details: ReasoningTokensJson
    total_tokens: int
    cost_usd: float | None


class InputTextJson(TypedDict):
    type: Literal["input_text"]
    text: str


class InputMessageJson(TypedDict):
    id: str
    type: Literal["message"]
    role: Literal["user"]
    content: Sequence[InputTextJson]


class FunctionOutputJson(TypedDict):
    id: str
    type: Literal["function_call_output"]
    call_id: str
    output: str


InputItemJson = InputMessageJson | FunctionOutputJson


class InputItemListJson(TypedDict):
    object: Literal["list"]
    data: Sequence[InputItemJson]
    first_id: str | None
    last_id: str | None
    has_more: bool


class OutputTextJson(TypedDict):
    type: Literal["output_text"]
    text: str
    annotations: Sequence[Json]
    logprobs: Sequence[Json]


class SummaryTextJson(TypedDict):
    type: Literal["summary_text"]
    text: str


class OutputMessageJson(TypedDict):
    id: str
    type: Literal["message"]
    role: Literal["assistant"]
    status: Literal["completed", "in_progress"]
    content: Sequence[OutputTextJson]


class ReasoningItemJson(TypedDict):
    id: str
    type: Literal["reasoning"]
    summary: Sequence[SummaryTextJson]


class FunctionCallJson(TypedDict):
    id: str
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str
    status: Literal["completed", "in_progress"]


class ApprovalRequestJson(TypedDict):
    id: str
    type: Literal["mcp_approval_request"]
    server_label: str
    name: str
    arguments: str


OutputItemJson = Annotated[
    OutputMessageJson | ReasoningItemJson | FunctionCallJson | ApprovalRequestJson, Meta(title="OutputItem")
]


class ResponseToolJson(TypedDict):
    type: Literal["function"]
    strict: bool
    name: str
    description: str
    parameters: Json


class ResponseTextJson(TypedDict):
    format: Json


class ResponseReasoningJson(TypedDict):
    effort: str | None
    summary: str | None


class ResponseSettingsJson(TypedDict):
    model: str
    metadata: Json
    previous_response_id: str | None
    store: bool
    tool_choice: str | Json
    background: bool
    instructions: str | None
    tools: Sequence[ResponseToolJson]
    parallel_tool_calls: bool
    text: ResponseTextJson
    reasoning: ResponseReasoningJson
    temperature: float | None
    top_p: float | None
    max_output_tokens: int | None
    ignored_settings: NotRequired[Sequence[str]]


class ResponseErrorJson(TypedDict):
    code: str
    message: str


class IncompleteDetailsJson(TypedDict):
    reason: str | None


class ResponseConversationJson(TypedDict):
    id: str


class ResponseJson(ResponseSettingsJson):
    id: str
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    status: str
    error: ResponseErrorJson | None
    incomplete_details: IncompleteDetailsJson | None
    stop_reason: StopReason | None
    conversation: ResponseConversationJson | None
    output: Sequence[OutputItemJson]
    usage: ResponseUsageJson | None


class DeletedResponseJson(TypedDict):
    id: str
    object: Literal["response"]
    deleted: bool


class EventFieldsJson(TypedDict, total=False):
    response: ResponseJson
    output_index: int
    item: OutputItemJson
    item_id: str
    content_index: int
    summary_index: int
    part: OutputTextJson | SummaryTextJson
    delta: str
    text: str
    logprobs: Sequence[Json]
    name: str
    arguments: str
    code: str | None
    message: str
    param: None
    error: ErrorDetailsJson


class ResponseEventJson(EventFieldsJson):
    """The `type` is one of OpenAI's, such as `response.output_text.delta`, and decides which other fields are there."""

    type: str
    sequence_number: int
