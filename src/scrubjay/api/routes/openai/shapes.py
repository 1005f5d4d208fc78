"""OpenAI's chat completions, with an agent as the model."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta

from scrubjay.api.turns import Turn
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Decision, Image, Message, Text, ToolResult, new_message
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import ContextRequest, Run, TurnOptions
from scrubjay.letta.fields import Name
from scrubjay.letta.send import ClientTool

FROM_COMPLETIONS = {"route": "chat.completions"}  # a run's metadata


class ImageUrl(Value, frozen=True):
    url: str
    detail: str | None = None


class ChatPart(Value, frozen=True):
    type: Literal["text", "image_url", "refusal"]
    text: str = ""
    image_url: ImageUrl | None = None

    def part(self) -> Text | Image:
        if self.image_url is None:
            if self.type == "image_url":
                raise Invalid("A part of type image_url needs an image_url.")
            return Text(self.text)
        if not self.image_url.url.startswith(("http://", "https://", "data:image/")):
            raise Malformed("An image needs an http(s) `url`, or base64 data in a `data:image/` one.")
        return Image(self.image_url.url, self.image_url.detail)


class ChatMessage(Value, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ChatPart] | None = None
    name: str | None = None
    tool_call_id: str | None = None

    def _parts(self) -> list[Text | Image]:
        return [each.part() for each in self.content] if isinstance(self.content, list) else [Text(self.content or "")]

    def message(self) -> Message:
        if self.content == []:
            raise Malformed("A message needs a `role` and `content`.")
        return new_message("user" if self.role == "user" else "system", self._parts(), name=self.name)

    def tool_result(self) -> ToolResult:
        parts = self._parts()
        text = "\n".join(part.text for part in parts if isinstance(part, Text))
        return ToolResult(self.tool_call_id or "", text, images=tuple(p for p in parts if isinstance(p, Image)))


class ChatTool(Value, frozen=True):
    type: Literal["function"]
    function: ClientTool


class StreamOptions(Value, frozen=True):
    include_usage: bool | None = None


class CompletionBody(Value, frozen=True):
    model: Name
    messages: Annotated[list[ChatMessage], Meta(min_length=1, max_length=10_000)]
    conversation_id: str | None = None
    user: str | None = None
    safety_identifier: str | None = None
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

    def turn(self, request: ContextRequest, waiting: Sequence[str], abandoned: Sequence[str]) -> Turn:
        """The agent has the history, so only what follows its last reply is new.

        Of the `waiting` calls, the `abandoned` ones are denied unless they are answered.
        """
        self._check()
        start = max((index + 1 for index, m in enumerate(self.messages) if m.role == "assistant"), default=0)
        new = self.messages[start:]
        if not new:
            raise Invalid("The last message must be the user's, or a tool's result.")
        results = [each.tool_result() for each in new if each.role == "tool"]
        messages = [each.message() for each in new if each.role != "tool"]
        if messages and not any(result.call_id in waiting for result in results):
            results = []  # they were taken by a turn that then failed, so the client has no reply to put after them
        answers: Sequence[ToolResult | Decision] = results or [
            Decision(id, False, "The user moved on without running it.") for id in abandoned
        ]
        if answers:
            messages.insert(0, new_message("approval", answers))
        options = TurnOptions(
            stream_tokens=bool(self.stream),
            client_tools=() if self.tool_choice == "none" else tuple(tool.function.spec() for tool in self.tools or ()),
            metadata=FROM_COMPLETIONS,
            sampling=self._sampling(),
        )
        return Turn(request, messages, options)


def finish_of(run: Run, last: Message | None) -> tuple[str, list[Json], str]:
    """The finish reason, the calls for the caller to run, and what to add to the text."""
    if limit := run.stopped_by_budget:
        return "length", [], f"[{limit.spent_notice()}]"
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
        "cost_usd": usage.cost_usd,
    }
