"""The types of messages as the API shows them."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from scrubjay.domain.records import Json

Timestamp = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


class AttachmentJson(TypedDict):
    id: str
    name: str
    media_type: str
    size: int
    problem: NotRequired[str]


class StoredSourceJson(TypedDict):
    type: Literal["letta"]
    file_id: str
    media_type: str
    detail: str | None


class UrlSourceJson(TypedDict):
    type: Literal["url"]
    url: str


class Base64SourceJson(TypedDict):
    type: Literal["base64"]
    media_type: str
    data: str
    detail: str | None


ImageSourceJson = Annotated[StoredSourceJson | UrlSourceJson | Base64SourceJson, Meta(title="ShownImageSource")]


class ImageContentJson(TypedDict):
    type: Literal["image"]
    source: ImageSourceJson
    file: NotRequired[AttachmentJson]


class TextContentJson(TypedDict):
    type: Literal["text"]
    text: str
    attached: NotRequired[bool]
    file: NotRequired[AttachmentJson]


ContentJson = str | Sequence[TextContentJson | ImageContentJson]


class ToolCallJson(TypedDict):
    name: str
    arguments: str
    tool_call_id: str


class ToolCallDeltaJson(TypedDict):
    name: str | None
    arguments: str | None
    tool_call_id: str | None


class ToolOutcomeJson(TypedDict):
    tool_call_id: str
    status: Literal["success", "error"]
    tool_return: ContentJson
    stdout: Sequence[str] | None
    stderr: Sequence[str] | None
    files: NotRequired[Sequence[AttachmentJson]]
    outcome: NotRequired[str]


class ToolReturnJson(ToolOutcomeJson):
    type: Literal["tool"]


class DecisionJson(TypedDict):
    type: Literal["approval"]
    tool_call_id: str
    approve: bool
    reason: str | None


class DeciderJson(TypedDict):
    type: str
    id: str | None


class MessageFieldsJson(TypedDict):
    id: str
    date: Timestamp
    name: str | None
    otid: str
    sender_id: str | None
    step_id: str | None
    is_err: bool | None
    seq_id: int | None
    run_id: str | None
    agent_id: str


class SystemMessageJson(MessageFieldsJson):
    message_type: Literal["system_message"]
    content: str


class UserMessageJson(MessageFieldsJson):
    message_type: Literal["user_message"]
    content: ContentJson


class AssistantMessageJson(MessageFieldsJson):
    message_type: Literal["assistant_message"]
    content: str
    stopped: NotRequired[bool]


class ReasoningMessageJson(MessageFieldsJson):
    message_type: Literal["reasoning_message"]
    reasoning: str
    source: Literal["reasoner_model"]
    signature: str | None


class HiddenReasoningMessageJson(MessageFieldsJson):
    message_type: Literal["hidden_reasoning_message"]
    state: Literal["redacted", "omitted"]
    hidden_reasoning: str | None


class ToolCallMessageJson(MessageFieldsJson):
    message_type: Literal["tool_call_message"]
    tool_call: ToolCallJson
    tool_calls: Sequence[ToolCallJson]


class ToolCallDeltaMessageJson(MessageFieldsJson):
    """A piece of a call, in a stream of tokens."""

    message_type: Literal["tool_call_message"]
    tool_call: ToolCallDeltaJson
    tool_calls: ToolCallDeltaJson


class ToolReturnMessageJson(MessageFieldsJson, ToolOutcomeJson):
    """The fields of the first result are repeated at the top, with its text alone as `tool_return`."""

    message_type: Literal["tool_return_message"]
    tool_returns: Sequence[ToolReturnJson]


class ApprovalRequestMessageJson(MessageFieldsJson):
    message_type: Literal["approval_request_message"]
    tool_call: ToolCallJson
    tool_calls: Sequence[ToolCallJson]


class ApprovalResponseMessageJson(MessageFieldsJson):
    message_type: Literal["approval_response_message"]
    approvals: Sequence[DecisionJson | ToolReturnJson]
    approve: bool | None
    approval_request_id: str | None
    reason: str | None
    decided_by: DeciderJson | None


class SummaryMessageJson(MessageFieldsJson):
    message_type: Literal["summary_message"]
    summary: str
    compaction_stats: Json | None


class EventMessageJson(MessageFieldsJson):
    message_type: Literal["event_message"]
    event_type: str
    event_data: Json


MessageJson = Annotated[
    SystemMessageJson
    | UserMessageJson
    | AssistantMessageJson
    | ReasoningMessageJson
    | HiddenReasoningMessageJson
    | ToolCallMessageJson
    | ToolReturnMessageJson
    | ApprovalRequestMessageJson
    | ApprovalResponseMessageJson
    | SummaryMessageJson
    | EventMessageJson,
    Meta(title="Message"),
]


DeltaJson = AssistantMessageJson | ReasoningMessageJson | ToolCallDeltaMessageJson
