"""The body of a send, and the reply to it."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired, TypedDict

import msgspec
from msgspec import Meta

from scrubjay.domain.budgets import Limit
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.events import aspects
from scrubjay.domain.messages import Message
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import ClientSkill, Run, RunError, StopReason, Thinking, TurnOptions
from scrubjay.domain.settings import Seconds
from scrubjay.letta.failures import failure_type
from scrubjay.letta.message_input import Content, MessageInput, messages_from
from scrubjay.letta.message_types import MessageJson
from scrubjay.letta.messages import View, aspect_json

MAX_MESSAGES = 10_000
MAX_INSTRUCTIONS = 100_000


class ClientTool(Value, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=128)]
    description: str | None = None
    parameters: Json | None = None

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description or "", self.parameters or {"type": "object", "properties": {}})


class SendBody(View, frozen=True):
    messages: Annotated[list[MessageInput], Meta(max_length=MAX_MESSAGES)] | None = None
    input: Content | None = None
    role: Literal["user", "system", "assistant"] | None = None  # with `content`: a single message as the whole body
    content: Content | None = None
    otid: str | None = None
    agent_id: str | None = None
    user_id: str | None = None
    max_steps: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    streaming: bool | None = None
    stream_tokens: bool = False
    include_pings: bool = True
    background: bool = False
    steer: bool = False
    client_tools: list[ClientTool] | None = None
    client_skills: list[ClientSkill] | None = None
    client_instructions: Annotated[str, Meta(max_length=MAX_INSTRUCTIONS)] | None = None
    override_model: str | None = None
    override_system: str | None = None
    callback_url: str | None = None
    approval_timeout: Seconds | None = None
    return_logprobs: bool = False
    return_token_ids: bool = False
    top_logprobs: int | None = None
    enable_thinking: str | bool | None = None

    @property
    def thinking(self) -> Thinking | None:
        return "off" if str(self.enable_thinking).lower() == "false" else None

    def stored_messages(self) -> list[Message]:
        given = [field for field in (self.messages, self.input, self.content) if field is not None]
        if len(given) != 1 or not given[0]:
            raise Malformed("Send either `messages`, with at least one message, or `input` that is not empty.")
        if self.messages:
            return messages_from(self.messages, files=True)
        content = self.content if self.input is None else self.input
        return messages_from([MessageInput(role=self.role or "user", content=content, otid=self.otid)], files=True)

    def view(self) -> View:
        return View(**{name: getattr(self, name) for name in View.__struct_fields__})

    def options(self) -> TurnOptions:
        if self.return_logprobs or self.return_token_ids or self.top_logprobs:
            raise Invalid("Scrubjay doesn't return log probabilities or token ids. Leave those fields out.")
        return TurnOptions(
            max_steps=self.max_steps or TurnOptions().max_steps,
            stream_tokens=self.stream_tokens,
            background=self.background,
            steer=self.steer,
            client_tools=tuple(tool.spec() for tool in self.client_tools or ()),
            client_skills=tuple(self.client_skills or ()),
            client_instructions=self.client_instructions or "",
            override_system=self.override_system,
            callback_url=self.callback_url,
            approval_timeout=self.approval_timeout,
            reply_tool=None if (name := self.assistant_message_tool_name) == "send_message" else name,
            view=msgspec.to_builtins(self.view()),
        )


class StopReasonJson(TypedDict):
    message_type: Literal["stop_reason"]
    stop_reason: StopReason | None
    budget: NotRequired[Limit]
    message: NotRequired[str]
    steered_run_id: NotRequired[str]


class UsageStatisticsJson(TypedDict):
    message_type: Literal["usage_statistics"]
    prompt_tokens: int
    completion_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    total_tokens: int
    step_count: int
    context_tokens: int
    cached_input_tokens: int
    cost_usd: float | None
    run_ids: Sequence[str]


class ErrorMessageJson(TypedDict):
    message_type: Literal["error_message"]
    run_id: str
    error_type: str
    message: str
    detail: str


class ReplyJson(TypedDict):
    messages: Sequence[MessageJson]
    stop_reason: StopReasonJson
    usage: UsageStatisticsJson
    logprobs: None
    turns: None


def view_of(run: Run) -> View:
    return msgspec.convert(run.options.view, View)


def stop_json(run: Run) -> StopReasonJson:
    shown: StopReasonJson = {"message_type": "stop_reason", "stop_reason": run.stop_reason}
    if run.error and run.error.budget:
        shown["budget"], shown["message"] = run.error.budget, run.error.message
    return {**shown, "steered_run_id": run.steered_run_id} if run.steered_run_id else shown


def usage_json(run: Run) -> UsageStatisticsJson:
    usage = run.usage
    return {
        "message_type": "usage_statistics",
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "step_count": run.steps,
        "context_tokens": run.context_tokens,
        "cached_input_tokens": usage.cached_tokens,
        "cost_usd": usage.cost_usd,
        "run_ids": [run.id],
    }


def failure_of(run: Run) -> RunError | None:
    """The error that the API reports as one. For a bad reply, or a stop partway, the stop reason says enough."""
    return run.error if run.error and run.error.kind != "reply" and not run.stopped_by_budget else None


def error_json(run_id: str, error: RunError) -> ErrorMessageJson:
    error_type = failure_type(error.kind, error.status)[1]
    return {
        "message_type": "error_message",
        "run_id": run_id,
        "error_type": error_type,
        "message": error.message,
        "detail": error.message,
    }


def reply_json(run: Run, produced: Sequence[Message], view: View | None = None) -> ReplyJson:
    view = view or view_of(run)
    shown = [item for message in produced for aspect in aspects(message) for item in aspect_json(message, aspect, view)]
    return {"messages": shown, "stop_reason": stop_json(run), "usage": usage_json(run), "logprobs": None, "turns": None}
