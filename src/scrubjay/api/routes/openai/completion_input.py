"""A request for a chat completion."""

from typing import Annotated, Literal

from msgspec import Meta

from scrubjay.api.routes.openai.content import Content, text_of, tool_message, user_message
from scrubjay.api.routes.openai.options import Function, Tokens, TurnBody, check_tool_type
from scrubjay.domain.chats import Sent
from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Message, Text, ToolCall, new_message
from scrubjay.domain.records import Value
from scrubjay.domain.runs import TurnOptions
from scrubjay.letta.model_settings import ResponseFormat
from scrubjay.letta.send import MAX_MESSAGES


class CalledFunction(Value, frozen=True):
    name: str
    arguments: str = "{}"


class ChatToolCall(Value, frozen=True):
    id: str
    function: CalledFunction


class ChatMessage(Value, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[ChatToolCall] | None = None

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    def message(self) -> Message:
        if self.role == "user":
            return user_message(self.content, self.name)
        if self.role == "tool":
            return tool_message(self.tool_call_id, self.content)
        text = text_of(self.content)
        calls = [ToolCall(call.id, call.function.name, call.function.arguments) for call in self.tool_calls or ()]
        return new_message("assistant", [*([Text(text)] if text else []), *calls])


class ChatTool(Value, frozen=True):
    type: str
    function: Function | None = None

    def checked(self) -> Function:
        check_tool_type(self.type)
        if self.function is None:
            raise Malformed("A tool of type function needs a `function`.")
        return self.function


class StreamOptions(Value, frozen=True):
    include_usage: bool | None = None


class CompletionBody(TurnBody, frozen=True, kw_only=True):
    messages: Annotated[list[ChatMessage], Meta(min_length=1, max_length=MAX_MESSAGES)]
    conversation_id: str | None = None
    stream_options: StreamOptions | None = None
    tools: list[ChatTool] | None = None
    stop: str | Annotated[list[str], Meta(max_length=16)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    logit_bias: Annotated[dict[str, float], Meta(max_length=1024)] | None = None
    response_format: ResponseFormat | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None

    def history(self) -> list[Sent]:
        return [Sent(each.message()) for each in self.messages if not each.is_system]

    def options(self) -> TurnOptions:
        return self.turn_options(
            [text_of(each.content) for each in self.messages if each.is_system],
            [tool.checked() for tool in self.tools or ()],
            {},
            stop=([self.stop] if isinstance(self.stop, str) else self.stop) if self.stop else None,
            seed=self.seed,
            logit_bias=self.logit_bias or None,
            response_format=self.response_format and self.response_format.stored(),
            max_output_tokens=self.max_completion_tokens or self.max_tokens,
            reasoning_effort=self.reasoning_effort,
            verbosity=self.verbosity,
        )
