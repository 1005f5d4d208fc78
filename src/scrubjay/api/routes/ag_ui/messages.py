"""Stored messages as AG-UI's, with the ids that they have in a stream."""

from collections.abc import Iterator, Sequence

from scrubjay.api.web_chat.files import FileUrls
from scrubjay.api.web_chat.reply import shown_calls, thoughts_of
from scrubjay.api.web_chat.sent import page_id
from scrubjay.domain.messages import Attachment, Image, Message, ToolResult, spoken_text
from scrubjay.domain.records import Json


def reasoning_id(message_id: str) -> str:
    return f"{message_id}-reasoning"


def result_id(message: Message, result: ToolResult) -> str:
    return f"{message.id}-{result.call_id}"


def _file_part(file: Attachment, url: str) -> Json:
    kind, inline = file.media_type.partition("/")[0], url.startswith("data:")
    source = {"type": "data", "value": url.partition(",")[2]} if inline else {"type": "url", "value": url}
    return {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": source | {"mimeType": file.media_type},
        "metadata": {"filename": file.name},
    }


def content_of(text: str, files: Sequence[Attachment], url_of: FileUrls, links: Sequence[str] = ()) -> str | list[Json]:
    parts = [_file_part(file, url_of(file)) for file in files]
    parts += [{"type": "image", "source": {"type": "url", "value": url}} for url in links]
    return [{"type": "text", "text": text}] * bool(text) + parts if parts else text


def _assistant(message: Message) -> Iterator[Json]:
    if thoughts := thoughts_of(message):
        yield {"id": reasoning_id(message.id), "role": "reasoning", "content": thoughts}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments or "{}"}}
        for call in shown_calls(message)
    ]
    fields = {"content": spoken_text(message), "toolCalls": calls}
    if any(fields.values()):
        given = {name: value for name, value in (fields | {"name": message.name}).items() if value}
        yield {"id": message.id, "role": "assistant", **given}


def snapshot(messages: Sequence[Message], url_of: FileUrls) -> list[Json]:
    shown: list[Json] = []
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
            shown += [
                {"id": result_id(message, result), "role": "tool", "toolCallId": result.call_id}
                | {"content": content_of(result.text, result.files, url_of)}
                | ({} if result.ok else {"error": result.text})
                for result in message.results
                if result.call_id in call_ids
            ]
    return shown
