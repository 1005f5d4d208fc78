"""AG-UI's `RunAgentInput`."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from scrubjay.api.client_input import client_instructions, image_at
from scrubjay.api.web_chat.files import file_part
from scrubjay.api.web_chat.sent import Id, user_sent, without_loaded
from scrubjay.domain.attachments import decode_base64, unread_file
from scrubjay.domain.chats import Sent
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Decision, Image, Part, Text, ToolResult, new_message
from scrubjay.domain.records import Value
from scrubjay.domain.runs import TurnOptions
from scrubjay.domain.text import to_json
from scrubjay.engine.open_calls import Answers
from scrubjay.letta.send import MAX_MESSAGES, ClientTool


class Source(Value, frozen=True, rename="camel"):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str = ""


class ContentPart(Value, frozen=True):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str = ""
    source: Source | None = None
    metadata: Any = None

    def file(self) -> Text | Image:
        if self.source is None or self.source.type == "file":
            raise Invalid(f"A part of the type {self.type} needs a `source` of the type data or url.")
        name = str(self.metadata.get("filename") or "") if isinstance(self.metadata, dict) else ""
        if self.source.type == "data":
            return unread_file(decode_base64(self.source.value), name, self.source.mime_type)
        return file_part(self.source.value, name, self.source.mime_type or "image" * (self.type == "image"))

    def image(self) -> Image:
        if self.type != "image" or self.source is None or self.source.type == "file":
            raise Invalid("A tool's result holds text, and images whose `source` is of the type data or url.")
        if self.source.type == "url":
            return image_at(self.source.value)
        return image_at(f"data:{self.source.mime_type};base64,{self.source.value}")


class AgUiMessage(Value, frozen=True, rename="camel"):
    id: Id
    role: Literal["developer", "system", "assistant", "user", "tool", "activity", "reasoning"]
    content: str | list[ContentPart] | dict[str, Any] | None = None
    tool_call_id: str = ""
    error: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content if isinstance(self.content, str) else ""

    @property
    def media(self) -> list[ContentPart]:
        return [part for part in self.content if part.type != "text"] if isinstance(self.content, list) else []

    def result(self) -> ToolResult:
        text = "\n".join(filter(None, [self.text, self.error]))
        return ToolResult(self.tool_call_id, text, not self.error, images=tuple(part.image() for part in self.media))


class Resume(Value, frozen=True, rename="camel"):
    interrupt_id: str  # the id of the call
    status: Literal["resolved", "cancelled"]
    payload: Any = None

    def decision(self) -> Decision:
        given = self.payload if isinstance(self.payload, dict) else {}
        approved, reason = self.status == "resolved" and given.get("approved"), given.get("reason")
        if not isinstance(approved, bool):
            raise Malformed('The payload of a resolved interrupt is {"approved": true} or {"approved": false}.')
        return Decision(self.interrupt_id, approved, str(reason) if reason else None)


class ContextItem(Value, frozen=True):
    description: str
    value: str


class RunAgentInput(Value, frozen=True, rename="camel"):
    thread_id: Id
    run_id: Id
    messages: Annotated[list[AgUiMessage], Meta(max_length=MAX_MESSAGES)] = []
    tools: list[ClientTool] | None = None
    context: list[ContextItem] | None = None
    state: Any = None
    forwarded_props: Any = None
    resume: list[Resume] | None = None

    def __post_init__(self) -> None:
        # Ignoring one would put a user's words in the owner's history.
        if isinstance(self.forwarded_props, dict) and {"user_id", "userId"} & self.forwarded_props.keys():
            raise Malformed("forwardedProps doesn't name a user. Send the header X-Scrubjay-User.")

    @property
    def _dialogue(self) -> list[AgUiMessage]:
        return [message for message in self.messages if message.role in ("user", "assistant", "tool")]

    @property
    def ends_with_user(self) -> bool:
        return any(message.role == "user" for message in self._dialogue[-1:])

    def answers(self, waiting: tuple[str, ...]) -> Answers:
        results = {m.tool_call_id: m.result() for m in self.messages if m.role == "tool" and m.tool_call_id in waiting}
        return {**results, **{r.interrupt_id: r.decision() for r in self.resume or () if r.interrupt_id in waiting}}

    def _newest(self, message: AgUiMessage) -> list[Part]:
        """What the page says of itself goes with the message, so it has no more authority than the user has."""
        if not message.media and not message.text.strip():
            raise Malformed("The message is empty.")
        lines = [f"{item.description}: {item.value}" for item in self.context or ()]
        lines += [f"State: {to_json(self.state)}"] if self.state else []
        context = [Text("\n".join(["[Context from the page]", *lines]), attached=True)] if lines else []
        return [*([Text(message.text)] if message.text else ()), *(part.file() for part in message.media), *context]

    def history(self, answers: Answers) -> list[Sent]:
        """Only the newest message's files are read. The agent has the earlier ones."""
        said = [message for message in self._dialogue if message.role != "tool"]
        newest = said.pop() if self.ends_with_user else None
        history = [
            user_sent(m.text, m.id) if m.role == "user" else Sent(new_message("assistant", m.text)) for m in said
        ]
        if answers:
            history.append(Sent(new_message("tool", answers.values())))
        if newest:
            history.append(user_sent(self._newest(newest), newest.id))
        return without_loaded(history)

    def options(self) -> TurnOptions:
        system = client_instructions(
            message.text for message in self.messages if message.role in ("system", "developer")
        )
        tools = tuple(tool.spec() for tool in self.tools or ())
        return TurnOptions(stream_tokens=True, client_tools=tools, client_instructions=system)
