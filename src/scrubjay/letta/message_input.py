"""Messages as clients send them."""

import binascii
from collections.abc import Sequence
from typing import Literal

from scrubjay.domain.attachments import decode_base64, decode_data_url, is_unread, unread_file
from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Decision, Image, Message, Part, Reasoning, Text, ToolResult, new_message
from scrubjay.domain.records import Value
from scrubjay.domain.urls import is_image_url


class ImageSource(Value, frozen=True):
    type: Literal["url", "base64", "letta"] | None = None
    url: str | None = None
    data: str | None = None
    media_type: str | None = None
    detail: str | None = None


class ContentInput(Value, frozen=True):
    type: Literal["text", "image", "file", "reasoning", "redacted_reasoning", "omitted_reasoning"] | None = None
    text: str | None = None
    attached: bool = False
    source: ImageSource | None = None  # also of a file
    name: str = ""  # of a file
    reasoning: str | None = None
    signature: str | None = None
    data: str | None = None


Content = str | list[ContentInput]


class AnswerInput(Value, frozen=True):
    """A decision on a waiting call (`approve`), or its result (`tool_return`)."""

    tool_call_id: str
    approve: bool | None = None
    reason: str | None = None
    status: Literal["success", "error"] = "success"
    tool_return: Content | None = None
    stdout: tuple[str, ...] | None = None
    stderr: tuple[str, ...] | None = None


class MessageInput(Value, frozen=True):
    type: Literal["message", "approval", "tool_return"] | None = None
    role: Literal["user", "system", "assistant"] | None = None
    content: Content | None = None
    name: str | None = None
    otid: str | None = None
    sender_id: str | None = None
    group_id: str | None = None
    approvals: list[AnswerInput] | None = None
    tool_returns: list[AnswerInput] | None = None
    approve: bool | None = None
    approval_request_id: str | None = None
    reason: str | None = None


def _image(source: ImageSource) -> Image:
    if source.url and is_image_url(source.url):
        return Image(source.url, source.detail)
    if not source.data or not (source.media_type or "").startswith("image/"):
        raise Malformed("An image needs an http(s) `url`, or base64 `data` with an image `media_type`.")
    try:
        binascii.a2b_base64(data := "".join(source.data.split()), strict_mode=True)
    except ValueError as error:
        raise Malformed(f"An image's data is not valid base64: {error}") from error
    return Image(f"data:{source.media_type};base64,{data}", source.detail)


def _file(given: ContentInput) -> Text:
    source = given.source or ImageSource()
    if source.url and source.url.startswith("data:"):
        media_type, data = decode_data_url(source.url)
        return unread_file(data, given.name, media_type)
    if source.data is None:
        raise Malformed("A file needs a `source` with base64 `data`. The server fetches no file from an address.")
    return unread_file(decode_base64(source.data), given.name, source.media_type or "")


def _part(given: ContentInput) -> Part:
    if given.type == "file":
        return _file(given)
    if given.text is not None:
        return Text(given.text, attached=given.attached)
    if given.source is not None:
        return _image(given.source)
    if given.reasoning is not None or given.type in ("redacted_reasoning", "omitted_reasoning"):
        return Reasoning(given.reasoning or "", given.signature, given.data)
    raise Malformed("A content part needs `text`, an image's `source`, or `reasoning`.")


def parts_from(content: Content) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(map(_part, content))


def _answer(given: AnswerInput) -> Decision | ToolResult:
    if given.approve is not None:
        return Decision(given.tool_call_id, given.approve, given.reason)
    if given.tool_return is None:
        raise Malformed(f"The answer to {given.tool_call_id} needs `approve` or `tool_return`.")
    parts = parts_from(given.tool_return)
    if any(map(is_unread, parts)):
        raise Malformed("A tool's result can hold text and images, but no file.")
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    images = tuple(part for part in parts if isinstance(part, Image))
    return ToolResult(given.tool_call_id, text, given.status == "success", "", images, given.stdout, given.stderr)


def _message(given: MessageInput, files: bool) -> Message:
    answers = given.approvals or given.tool_returns
    if answers:
        return new_message("approval", map(_answer, answers), otid=given.otid, group_id=given.group_id)
    if given.approve is not None and given.approval_request_id:
        decision = Decision(given.approval_request_id, given.approve, given.reason)
        return new_message("approval", [decision], otid=given.otid)
    if given.type in ("approval", "tool_return"):
        raise Malformed("An approval needs `approvals`, or `approve` with `approval_request_id`.")
    if given.role is None or given.content is None or given.content == []:
        raise Malformed("A message needs a `role` and `content`.")
    parts = parts_from(given.content)
    if given.role != "assistant" and any(isinstance(part, Reasoning) for part in parts):
        raise Malformed("Only an assistant's message can hold reasoning.")
    if any(map(is_unread, parts)) and not (files and given.role == "user"):
        raise Malformed("Only a user's message that starts a turn at once can hold a file.")
    fields = {"name": given.name, "otid": given.otid, "sender_id": given.sender_id, "group_id": given.group_id}
    return new_message(given.role, parts, **fields)


def messages_from(given: Sequence[MessageInput], *, files: bool = False) -> list[Message]:
    """Allow `files` only if they will be read before the messages are stored."""
    return [_message(message, files) for message in given]
