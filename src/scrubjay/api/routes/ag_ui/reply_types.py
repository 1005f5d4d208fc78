"""The types of AG-UI's messages and events, as far as they are sent."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from scrubjay.domain.records import Json

FileKind = Literal["image", "audio", "video", "document"]


class TextPartJson(TypedDict):
    type: Literal["text"]
    text: str


class FileSourceJson(TypedDict):
    type: Literal["data", "url"]
    value: str
    mimeType: NotRequired[str]


class FileMetadataJson(TypedDict):
    filename: str


class FilePartJson(TypedDict):
    type: FileKind
    source: FileSourceJson
    metadata: NotRequired[FileMetadataJson]


ContentJson = str | Sequence[TextPartJson | FilePartJson]


class FunctionJson(TypedDict):
    name: str
    arguments: str


class ToolCallJson(TypedDict):
    id: str
    type: Literal["function"]
    function: FunctionJson


class UserMessageJson(TypedDict):
    id: str
    role: Literal["user"]
    content: ContentJson


class ReasoningMessageJson(TypedDict):
    id: str
    role: Literal["reasoning"]
    content: str


class AssistantMessageJson(TypedDict):
    id: str
    role: Literal["assistant"]
    content: NotRequired[str]
    toolCalls: NotRequired[Sequence[ToolCallJson]]
    name: NotRequired[str]


class ToolMessageJson(TypedDict):
    id: str
    role: Literal["tool"]
    toolCallId: str
    content: ContentJson
    error: NotRequired[str]


class ActivityMessageJson(TypedDict):
    id: str
    role: Literal["activity"]
    activityType: Literal["handoff"]
    content: Json | None


MessageJson = Annotated[
    UserMessageJson | ReasoningMessageJson | AssistantMessageJson | ToolMessageJson | ActivityMessageJson,
    Meta(title="Message"),
]


class InterruptJson(TypedDict):
    id: str
    reason: Literal["tool_call"]
    toolCallId: str
    message: str
    responseSchema: Json


class OutcomeJson(TypedDict):
    type: Literal["success", "cancelled", "interrupt"]
    interrupts: NotRequired[Sequence[InterruptJson]]
    pendingToolCallIds: NotRequired[Sequence[str]]


class RunIdsJson(TypedDict):
    threadId: str
    runId: str


class RunStartedJson(RunIdsJson):
    type: Literal["RUN_STARTED"]


class RunFinishedJson(RunIdsJson):
    type: Literal["RUN_FINISHED"]
    outcome: OutcomeJson


class RunErrorJson(TypedDict):
    type: Literal["RUN_ERROR"]
    message: str
    code: NotRequired[str]


class MessagesSnapshotJson(TypedDict):
    type: Literal["MESSAGES_SNAPSHOT"]
    messages: Sequence[MessageJson]


class MessageStartJson(TypedDict):
    type: Literal["TEXT_MESSAGE_START", "REASONING_MESSAGE_START"]
    messageId: str
    role: Literal["assistant", "reasoning"]
    name: NotRequired[str]


class MessageContentJson(TypedDict):
    type: Literal["TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT"]
    messageId: str
    delta: str


class MessageEdgeJson(TypedDict):
    type: Literal["TEXT_MESSAGE_END", "REASONING_START", "REASONING_MESSAGE_END", "REASONING_END"]
    messageId: str


class ToolCallStartJson(TypedDict):
    type: Literal["TOOL_CALL_START"]
    toolCallId: str
    toolCallName: str
    parentMessageId: str


class ToolCallArgsJson(TypedDict):
    type: Literal["TOOL_CALL_ARGS"]
    toolCallId: str
    delta: str


class ToolCallEndJson(TypedDict):
    type: Literal["TOOL_CALL_END"]
    toolCallId: str


class ToolCallResultJson(TypedDict):
    type: Literal["TOOL_CALL_RESULT"]
    messageId: str
    toolCallId: str
    content: ContentJson


class ActivitySnapshotJson(TypedDict):
    type: Literal["ACTIVITY_SNAPSHOT"]
    messageId: str
    activityType: Literal["handoff"]
    content: Json | None


class NoticeValueJson(TypedDict):
    code: str
    message: str


class NoticeEventJson(TypedDict):
    type: Literal["CUSTOM"]
    name: Literal["notice"]
    value: NoticeValueJson


EventJson = Annotated[
    RunStartedJson
    | RunFinishedJson
    | RunErrorJson
    | MessagesSnapshotJson
    | MessageStartJson
    | MessageContentJson
    | MessageEdgeJson
    | ToolCallStartJson
    | ToolCallArgsJson
    | ToolCallEndJson
    | ToolCallResultJson
    | ActivitySnapshotJson
    | NoticeEventJson,
    Meta(title="Event"),
]
