"""The types of runs and steps as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict

from scrubjay.domain.records import Json
from scrubjay.domain.runs import Entry, RunStatus, StopReason
from scrubjay.letta.message_types import MessageJson


class RunFailureJson(TypedDict):
    kind: str
    message: str
    status: int | None


class PromptTokensDetailsJson(TypedDict):
    cached_tokens: int
    cache_read_tokens: int
    cache_creation_tokens: int


class CompletionTokensDetailsJson(TypedDict):
    reasoning_tokens: int


class UsageJson(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptTokensDetailsJson
    completion_tokens_details: CompletionTokensDetailsJson
    cost_usd: float | None


class RequestConfigJson(TypedDict):
    use_assistant_message: bool
    assistant_message_tool_name: str
    assistant_message_tool_kwarg: str
    include_return_message_types: Sequence[str] | None


class RunJson(TypedDict):
    id: str
    agent_id: str
    status: RunStatus
    stop_reason: StopReason | None
    callback_sent_at: datetime | None
    callback_status_code: int | None
    callback_error: str | None
    created_at: datetime
    completed_at: datetime | None
    ttft_ns: int | None
    started_at: datetime | None
    recoveries: int
    conversation_id: str | None
    user_id: str | None
    background: bool
    callback_url: str | None
    parent_run_id: str | None
    metadata: Json
    request_config: RequestConfigJson
    base_template_id: str | None
    total_duration_ns: int | None
    queued_ns: int | None
    error: RunFailureJson | None
    step_count: int
    usage: UsageJson
    entry: Entry
    steered_run_id: str | None
    queued_messages: Sequence[MessageJson]


class RunStateJson(RunJson):
    """A run, with what may be left to do when it has completed."""

    awaits_approval: bool
    delivery_status: str | None


class AttemptJson(TypedDict):
    model: str
    kind: str
    reason: str


class RetryJson(TypedDict):
    model: str
    kind: str
    status: int | None


class StepJson(UsageJson):
    id: str
    run_id: str
    agent_id: str
    stop_reason: StopReason | None
    feedback: Literal["positive", "negative"] | None
    tags: Sequence[str]
    created_at: datetime
    user_id: str | None
    status: str
    model: str
    model_handle: str
    model_endpoint: str | None
    provider_name: str
    provider_category: str
    context_window_limit: int
    usage: UsageJson
    cached_input_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    error_type: str | None
    error_data: RunFailureJson | None
    trace_id: str
    messages: Sequence[MessageJson]
    conversation_id: str | None
    error: RunFailureJson | None
    attempts: Sequence[AttemptJson]
    retries: Sequence[RetryJson]
    llm_request_ns: int
    tool_execution_ns: int


class StepMetricsJson(TypedDict):
    id: str
    run_id: str
    agent_id: str
    step_start_ns: int
    step_ns: int
    llm_request_start_ns: int
    llm_request_ns: int
    tool_execution_ns: int


class RunMetricsJson(TypedDict):
    id: str
    agent_id: str
    run_start_ns: int
    run_ns: int | None
    num_steps: int
    tools_used: Sequence[str]
