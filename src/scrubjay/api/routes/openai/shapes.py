"""OpenAI's chat completions, with an agent as the model."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import Run, TurnOptions
from scrubjay.letta.fields import Name
from scrubjay.letta.message_input import AnswerInput, ContentInput, ImageSource, MessageInput
from scrubjay.letta.send import MAX_MESSAGES, ClientTool, SendBody

FROM_COMPLETIONS = {"route": "chat.completions"}  # a run's metadata


class ImageUrl(Value, frozen=True):
    url: str
    detail: str | None = None


class ChatPart(Value, frozen=True):
    type: Literal["text", "image_url", "refusal"]
    text: str = ""
    image_url: ImageUrl | None = None

    def as_input(self) -> ContentInput:
        if self.image_url:
            return ContentInput("image", source=ImageSource("url", self.image_url.url, detail=self.image_url.detail))
        if self.type == "image_url":
            raise Invalid("A part of type image_url needs an image_url.")
        return ContentInput("text", self.text)


class ChatMessage(Value, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ChatPart] | None = None
    name: str | None = None
    tool_call_id: str | None = None

    @property
    def said(self) -> str | list[ContentInput]:
        return [part.as_input() for part in self.content] if isinstance(self.content, list) else self.content or ""


class ChatTool(Value, frozen=True):
    type: Literal["function"]
    function: ClientTool


class StreamOptions(Value, frozen=True):
    include_usage: bool | None = None


class CompletionSend(SendBody, frozen=True):
    sampling: Json = {}

    def options(self, *, admin: bool) -> TurnOptions:
        return replace(super().options(admin=admin), metadata=FROM_COMPLETIONS, sampling=self.sampling)


class CompletionBody(Value, frozen=True):
    model: Name
    messages: Annotated[list[ChatMessage], Meta(min_length=1, max_length=MAX_MESSAGES)]
    conversation_id: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[ChatTool] | None = None
    tool_choice: str | Json | None = None
    n: int | None = None
    stop: Any = None
    logprobs: bool | None = None
    response_format: Json | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: float | None = None
    max_tokens: Annotated[int, Meta(gt=0, lt=2**31)] | None = None
    max_completion_tokens: Annotated[int, Meta(gt=0, lt=2**31)] | None = None
    presence_penalty: float | None = None
    frequency_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None

    def _sampling(self) -> Json:
        given = {
            "temperature": self.temperature,
            "max_output_tokens": self.max_completion_tokens or self.max_tokens,
            "frequency_penalty": self.frequency_penalty,
            "parallel_tool_calls": self.parallel_tool_calls,
            "reasoning_effort": self.reasoning_effort,
        }
        return {name: value for name, value in given.items() if value is not None}

    def _check(self) -> None:
        refused = {
            "n": self.n not in (None, 1),
            "stop": self.stop,
            "top_p": self.top_p not in (None, 1),
            "presence_penalty": self.presence_penalty,
            "logprobs": self.logprobs,
            "tool_choice": self.tool_choice not in (None, "auto", "none"),
            "response_format": self.response_format and self.response_format.get("type") != "text",
        }
        if names := [name for name, given in refused.items() if given]:
            raise Invalid(f"{names[0]} can't be set so here: the agent's own settings and tool rules decide.")

    def send(self, waiting: Sequence[str] = (), abandoned: Sequence[str] = ()) -> CompletionSend:
        """The agent has the history, so only what follows its last reply is new.

        Of the `waiting` calls, the `abandoned` ones are denied unless they are answered.
        """
        self._check()
        start = max((place + 1 for place, m in enumerate(self.messages) if m.role == "assistant"), default=0)
        new = self.messages[start:]
        if not new:
            raise Invalid("The last message must be the user's, or a tool's result.")
        answers = [AnswerInput(m.tool_call_id or "", tool_return=m.said) for m in new if m.role == "tool"]
        if len(answers) < len(new) and not any(answer.tool_call_id in waiting for answer in answers):
            answers = []  # they were taken by a turn that then failed, so the client has no reply to put after them
        answers = answers or [AnswerInput(id, False, "The user moved on without running it.") for id in abandoned]
        said = [
            MessageInput(role="user" if m.role == "user" else "system", content=m.said, name=m.name)
            for m in new
            if m.role != "tool"
        ]
        return CompletionSend(
            messages=[MessageInput(approvals=answers), *said] if answers else said,
            stream_tokens=bool(self.stream),
            sampling=self._sampling(),
            client_tools=None if self.tool_choice == "none" else [tool.function for tool in self.tools or ()],
        )


def ending(run: Run, last: Message | None) -> tuple[str, list[Json], str]:
    """The finish reason, the calls for the caller to run, and what to add to the text."""
    if run.stop_reason != "requires_approval" or last is None:
        return "length" if run.stop_reason in ("max_steps", "max_tokens_exceeded") else "stop", [], ""
    waiting = [call for call in last.calls if call.id in last.awaiting]
    offered = {tool.name for tool in run.options.client_tools}
    if guarded := [call.name for call in waiting if call.name not in offered]:
        where = f"/v1/conversations/{run.conversation_id}/messages"
        return "stop", [], f"[Waiting for approval to run {', '.join(guarded)}. Answer at {where}.]"
    calls = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in waiting]
    return "tool_calls", calls, ""


def usage_json(run: Run) -> Json:
    usage = run.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }
