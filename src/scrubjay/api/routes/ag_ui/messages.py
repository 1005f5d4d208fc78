"""Stored messages as AG-UI's, with the ids that they have in a stream."""

from collections.abc import Iterator, Sequence

from scrubjay.api.routes.ag_ui.reply_types import (
    AssistantMessageJson,
    ContentJson,
    FileKind,
    FilePartJson,
    FileSourceJson,
    MessageJson,
    TextPartJson,
    ToolCallJson,
    ToolMessageJson,
)
from scrubjay.api.web_chat.files import FileUrls
from scrubjay.api.web_chat.reply import shown_calls
from scrubjay.api.web_chat.sent import page_id
from scrubjay.domain.messages import Attachment, Image, Message, ToolResult, spoken_text

_MEDIA: dict[str, FileKind] = {"image": "image", "audio": "audio", "video": "video"}


def reasoning_id(message_id: str) -> str:
    return f"{message_id}-reasoning"


def result_id(message: Message, result: ToolResult) -> str:
    return f"{message.id}-{result.call_id}"


def _file_part(file: Attachment, url: str) -> FilePartJson:
    kind, inline = file.media_type.partition("/")[0], url.startswith("data:")
    source: FileSourceJson = (
        {"type": "data", "value": url.partition(",")[2]} if inline else {"type": "url", "value": url}
    )
    return {
        "type": _MEDIA.get(kind, "document"),
        "source": {**source, "mimeType": file.media_type},
        "metadata": {"filename": file.name},
    }


def content_of(text: str, files: Sequence[Attachment], url_of: FileUrls, links: Sequence[str] = ()) -> ContentJson:
    parts = [_file_part(file, url_of(file)) for file in files]
    parts += [{"type": "image", "source": {"type": "url", "value": url}} for url in links]
    if not parts:
        return text
    return [TextPartJson(type="text", text=text), *parts] if text else parts


def _assistant(message: Message) -> Iterator[MessageJson]:
    if message.reasoning:
        yield {"id": reasoning_id(message.id), "role": "reasoning", "content": message.reasoning}
    calls: list[ToolCallJson] = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments or "{}"}}
        for call in shown_calls(message)
    ]
    shown: AssistantMessageJson = {"id": message.id, "role": "assistant"}
    if text := spoken_text(message):
        shown["content"] = text
    if calls:
        shown["toolCalls"] = calls
    if message.name:
        shown["name"] = message.name
    if text or calls:
        yield shown


def _result(message: Message, result: ToolResult, url_of: FileUrls) -> ToolMessageJson:
    shown: ToolMessageJson = {
        "id": result_id(message, result),
        "role": "tool",
        "toolCallId": result.call_id,
        "content": content_of(result.text, result.files, url_of),
    }
    return shown if result.ok else {**shown, "error": result.text}


def snapshot(messages: Sequence[Message], url_of: FileUrls) -> list[MessageJson]:
    shown: list[MessageJson] = []
    call_ids = {call.id for message in messages for call in shown_calls(message)}
    for message in messages:
        if message.origin == "move":
            shown.append({"id": message.id, "role": "activity", "activityType": "handoff", "content": message.details})
        elif message.role == "user":
            links = [part.url for part in message.parts if isinstance(part, Image) and not part.file]
            content = content_of(message.own_text, message.files, url_of, links)
            shown.append({"id": page_id(message), "role": "user", "content": content})
        elif message.role == "assistant":
            shown += _assistant(message)
        elif message.role == "tool":
            shown += [_result(message, result, url_of) for result in message.results if result.call_id in call_ids]
    return shown
