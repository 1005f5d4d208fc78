"""The types of UI messages, and of the chunks of their stream."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from scrubjay.domain.records import Json


class TextPartJson(TypedDict):
    type: Literal["text", "reasoning"]
    text: str
    state: NotRequired[Literal["done"]]


class FilePartJson(TypedDict):
    type: Literal["file"]
    mediaType: str
    url: str
    filename: NotRequired[str]


class StepStartPartJson(TypedDict):
    type: Literal["step-start"]


class HandoffPartJson(TypedDict):
    type: Literal["data-handoff"]
    id: str
    data: Json | None


class ApprovalJson(TypedDict):
    id: str
    approved: NotRequired[bool]
    reason: NotRequired[str]


class ToolPartJson(TypedDict):
    """Its `type` is `tool-` and the tool's name."""

    type: str
    toolCallId: str
    input: Any
    state: Literal[
        "input-available",
        "approval-requested",
        "approval-responded",
        "output-denied",
        "output-available",
        "output-error",
    ]
    providerExecuted: NotRequired[bool]
    approval: NotRequired[ApprovalJson]
    output: NotRequired[Any]
    errorText: NotRequired[str]


PartJson = Annotated[
    TextPartJson | FilePartJson | StepStartPartJson | HandoffPartJson | ToolPartJson, Meta(title="MessagePart")
]


class MessageJson(TypedDict):
    id: str
    role: Literal["user", "assistant"]
    parts: list[PartJson]


class StartJson(TypedDict):
    type: Literal["start"]
    messageId: NotRequired[str]


class StepJson(TypedDict):
    type: Literal["start-step", "finish-step", "reset-step"]


class TextEdgeJson(TypedDict):
    type: Literal["text-start", "text-end", "reasoning-start", "reasoning-end"]
    id: str


class TextDeltaJson(TypedDict):
    type: Literal["text-delta", "reasoning-delta"]
    id: str
    delta: str


class ToolInputJson(TypedDict):
    type: Literal["tool-input-available"]
    toolCallId: str
    toolName: str
    input: Any
    providerExecuted: bool


class ApprovalRequestJson(TypedDict):
    type: Literal["tool-approval-request"]
    approvalId: str
    toolCallId: str


class ApprovalResponseJson(TypedDict):
    type: Literal["tool-approval-response"]
    approvalId: str
    approved: bool
    reason: NotRequired[str]


class ToolDeniedJson(TypedDict):
    type: Literal["tool-output-denied"]
    toolCallId: str


class ToolOutputJson(TypedDict):
    type: Literal["tool-output-available"]
    toolCallId: str
    output: Any


class ToolErrorJson(TypedDict):
    type: Literal["tool-output-error"]
    toolCallId: str
    errorText: str


class NoticeDataJson(TypedDict):
    code: str
    message: str


class NoticeChunkJson(TypedDict):
    type: Literal["data-notice"]
    data: NoticeDataJson
    transient: bool


class FinishJson(TypedDict):
    type: Literal["finish"]
    finishReason: str


class StreamErrorJson(TypedDict):
    type: Literal["error"]
    errorText: str


ChunkJson = Annotated[
    StartJson
    | StepJson
    | TextEdgeJson
    | TextDeltaJson
    | ToolInputJson
    | ApprovalRequestJson
    | ApprovalResponseJson
    | ToolDeniedJson
    | ToolOutputJson
    | ToolErrorJson
    | FilePartJson
    | HandoffPartJson
    | NoticeChunkJson
    | FinishJson
    | StreamErrorJson,
    Meta(title="Chunk"),
]
