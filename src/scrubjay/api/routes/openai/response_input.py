"""A request for a response."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.routes.openai.content import Content, text_of, tool_message, user_message
from scrubjay.api.routes.openai.options import Function, Tokens, TurnBody, check_tool_type
from scrubjay.api.routes.openai.response_output import APPROVAL_PREFIX, MESSAGE_PREFIX
from scrubjay.api.routing import convert
from scrubjay.domain.chats import Sent
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Decision, Message, ToolCall, new_message
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import TurnOptions
from scrubjay.letta.model_settings import ResponseFormat
from scrubjay.letta.send import MAX_MESSAGES


class Item(Value, frozen=True):
    type: str | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[Json] | None = None  # a reasoning item's parts are of other types
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    output: Content = None
    approval_request_id: str | None = None
    approve: bool | None = None
    reason: str | None = None

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def kind(self) -> str:
        return self.type or ("item_reference" if self.id and not self.role else "message")

    @property
    def message_id(self) -> str | None:
        """Of the agent's message that it refers to."""
        refers = self.kind == "item_reference" and self.id and self.id.startswith(MESSAGE_PREFIX)
        return "message-" + self.id.removeprefix(MESSAGE_PREFIX) if refers and self.id else None

    def parts(self) -> Content:
        return convert(self.content, Content, "content")  # type: ignore[arg-type]

    def message(self, referenced: Mapping[str, str]) -> Message | None:
        match self.kind:
            case "message" if self.role == "user":
                return user_message(self.parts())
            case "message" if self.role:
                return new_message("assistant", text_of(self.parts()) or ())
            case "item_reference" if self.message_id:
                return new_message("assistant", referenced.get(self.message_id) or ())
            case "function_call" if self.call_id and self.name:
                return new_message("assistant", [ToolCall(self.call_id, self.name, self.arguments or "{}")])
            case "function_call_output":
                return tool_message(self.call_id, self.output)
            case "mcp_approval_response" if self.approval_request_id and self.approve is not None:
                call_id = self.approval_request_id.removeprefix(APPROVAL_PREFIX)
                return new_message("tool", [Decision(call_id, self.approve, self.reason)])
            case "reasoning" | "item_reference" | "mcp_approval_request":  # the conversation has them
                return None
            case "message" | "function_call" | "mcp_approval_response":
                raise Malformed(f"An input item of type {self.kind} lacks one of its required fields.")
        raise Invalid(f"An input item of type {self.kind!r} can't be used here.")


class TextConfig(Value, frozen=True):
    format: Json | None = None
    verbosity: str | None = None

    def response_format(self) -> Json | None:
        if not self.format:
            return None
        schema = {name: value for name, value in self.format.items() if name != "type" and value is not None}
        return convert({"type": self.format.get("type"), "json_schema": schema}, ResponseFormat, "text.format").stored()


class ReasoningConfig(Value, frozen=True):
    effort: str | None = None


class ConversationRef(Value, frozen=True):
    id: str


def _function(tool: Json) -> Function:
    check_tool_type(tool.get("type", "function"))
    return convert(tool, Function, "tool")


class ResponseBody(TurnBody, frozen=True, kw_only=True):
    input: str | Annotated[list[Item], Meta(min_length=1, max_length=MAX_MESSAGES)]
    instructions: str | None = None
    previous_response_id: str | None = None
    conversation: str | ConversationRef | None = None
    store: bool | None = None
    background: bool | None = None
    tools: list[Json] | None = None
    text: TextConfig | None = None
    reasoning: ReasoningConfig | None = None
    max_output_tokens: Tokens | None = None

    @property
    def items(self) -> list[Item]:
        return [Item(role="user", content=self.input)] if isinstance(self.input, str) else self.input

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, ConversationRef) else self.conversation

    def history(self, referenced: Mapping[str, str]) -> list[Sent]:
        """`referenced` has the texts of the messages that items refer to."""
        messages: list[Message] = []
        for message in filter(None, (item.message(referenced) for item in self.items if not item.is_system)):
            if message.calls and messages and messages[-1].role == "assistant":  # the items of one step
                messages[-1] = replace(messages[-1], parts=messages[-1].parts + message.parts)
            else:
                messages.append(message)
        return list(map(Sent, messages))

    def options(self) -> TurnOptions:
        if self.previous_response_id and self.conversation:
            raise Invalid("Give previous_response_id or conversation, not both.")
        if self.background and self.store is False:
            raise Invalid("A background response must be stored, or it could not be fetched.")
        text = self.text or TextConfig()
        options = self.turn_options(
            [self.instructions or "", *(text_of(item.parts()) for item in self.items if item.is_system)],
            list(map(_function, self.tools or ())),
            {
                "previous_response_id": self.previous_response_id,
                "store": self.store is not False,
                "tool_choice": self.tool_choice or "auto",
            },
            response_format=text.response_format(),
            verbosity=text.verbosity,
            max_output_tokens=self.max_output_tokens,
            reasoning_effort=self.reasoning and self.reasoning.effort,
        )
        return replace(options, background=bool(self.background))
