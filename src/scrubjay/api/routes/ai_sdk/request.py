"""The body that `DefaultChatTransport` sends."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from scrubjay.api.client_input import client_instructions
from scrubjay.api.web_chat.files import file_part
from scrubjay.api.web_chat.sent import Id, user_sent, without_loaded
from scrubjay.domain.chats import Sent
from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Decision, Part, Text, ToolResult, new_message
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import TurnOptions
from scrubjay.domain.text import to_json
from scrubjay.letta.send import MAX_INSTRUCTIONS, MAX_MESSAGES, ClientTool


class UiApproval(Value, frozen=True):
    approved: bool | None = None
    reason: str | None = None


class UiPart(Value, frozen=True, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    approval: UiApproval | None = None

    def answer(self) -> Decision | ToolResult | None:
        if self.tool_call_id is None:
            return None
        if self.state == "approval-responded" and self.approval and self.approval.approved is not None:
            return Decision(self.tool_call_id, self.approval.approved, self.approval.reason)
        if self.provider_executed or self.state not in ("output-available", "output-error"):
            return None
        if self.state == "output-error":
            return ToolResult(self.tool_call_id, self.error_text or "The tool failed.", ok=False)
        return ToolResult(self.tool_call_id, self.output if isinstance(self.output, str) else to_json(self.output))


class UiMessage(Value, frozen=True):
    role: Literal["system", "user", "assistant"]
    parts: list[UiPart]
    id: Id | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.type == "text")

    def _content(self) -> list[Part]:
        if others := [part.type for part in self.parts if part.type not in ("text", "file")]:
            raise Malformed(f"A user's message holds parts of the types text and file, not {others[0][:50]}.")
        files = [file_part(p.url, p.filename or "", p.media_type) for p in self.parts if p.type == "file"]
        if not files and not self.text.strip():
            raise Malformed("The message is empty.")
        return [Text(self.text), *files] if self.text else [*files]

    def sent(self, *, newest: bool) -> Iterator[Sent]:
        """Only the newest message's files are read. The agent has the earlier ones."""
        if self.role == "user":
            yield user_sent(self._content() if newest else self.text, self.id)
            return
        yield Sent(new_message("assistant", self.text), self.id)
        if answers := list(filter(None, map(UiPart.answer, self.parts))):
            yield Sent(new_message("tool", answers))


class UiTool(Value, frozen=True):
    description: str | None = None
    parameters: Json | None = None
    input_schema: Json | None = field(default=None, name="inputSchema")


class ChatRequest(Value, frozen=True):
    """`trigger` and `messageId` say nothing that the messages' ids don't."""

    id: Id
    messages: Annotated[list[UiMessage], Meta(max_length=MAX_MESSAGES)] = []
    message: UiMessage | None = None  # in place of `messages`: only the last
    tools: dict[Annotated[str, Meta(min_length=1, max_length=128)], UiTool] | None = None
    system: Annotated[str, Meta(max_length=MAX_INSTRUCTIONS)] | None = None
    user_id: str | None = None

    def history(self) -> list[Sent]:
        given = [each for each in (*self.messages, self.message) if each and each.role != "system"]
        if not given:
            raise Malformed("Send `messages`, with at least one message of the user's.")
        return without_loaded([sent for message in given for sent in message.sent(newest=message is given[-1])])

    def _specs(self) -> Iterator[ToolSpec]:
        for name, tool in (self.tools or {}).items():
            yield ClientTool(name, tool.description, tool.input_schema or tool.parameters).spec()

    def options(self) -> TurnOptions:
        system = client_instructions([self.system, *(each.text for each in self.messages if each.role == "system")])
        return TurnOptions(stream_tokens=True, client_tools=tuple(self._specs()), client_instructions=system)
