"""The content of a message, as chat completions and Responses each write it."""

from typing import Literal

from scrubjay.api.client_input import image_at
from scrubjay.domain.attachments import decode_base64, decode_data_url, unread_file
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Image, Message, Text, ToolResult, new_message
from scrubjay.domain.records import Value


class ImageUrl(Value, frozen=True):
    url: str
    detail: str | None = None


class File(Value, frozen=True):
    file_data: str | None = None
    filename: str | None = None

    def part(self) -> Text:
        if not self.file_data:
            raise Invalid("Send a file's content as `file_data`. This server has no file_id, and fetches no file_url.")
        is_url = self.file_data.startswith("data:")
        media_type, data = decode_data_url(self.file_data) if is_url else ("", decode_base64(self.file_data))
        return unread_file(data, self.filename or "", media_type)


class Audio(Value, frozen=True):
    data: str
    format: str


class ContentPart(File, frozen=True, kw_only=True):
    type: Literal[
        "text", "input_text", "output_text", "refusal", "image_url", "input_image", "file", "input_file", "input_audio"
    ]
    text: str = ""
    refusal: str | None = None
    image_url: ImageUrl | str | None = None
    detail: str | None = None
    file: File | None = None
    input_audio: Audio | None = None

    def _image(self) -> Image:
        if self.image_url is None:
            raise Invalid(f"A part of type {self.type} needs an image_url.")
        given = ImageUrl(self.image_url, self.detail) if isinstance(self.image_url, str) else self.image_url
        return image_at(given.url, given.detail)

    def read(self) -> Text | Image:
        match self.type:
            case "image_url" | "input_image":
                return self._image()
            case "file" | "input_file":
                return (self.file or self).part()
            case "input_audio":
                if self.input_audio is None:
                    raise Invalid("A part of type input_audio needs an input_audio.")
                return unread_file(decode_base64(self.input_audio.data), f"audio.{self.input_audio.format}")
            case _:
                return Text(self.refusal or self.text)


Content = str | list[ContentPart] | None


def parts_of(content: Content) -> list[Text | Image]:
    return [each.read() for each in content] if isinstance(content, list) else [Text(content or "")]


def text_of(content: Content) -> str:
    parts = parts_of(content)
    texts = [part.text for part in parts if isinstance(part, Text) and not part.file]
    if len(texts) < len(parts):
        raise Invalid("Only a user's message can hold images and files.")
    return "\n".join(texts)


def _split_context(part: Text | Image) -> list[Text | Image]:
    """A front end puts what it has retrieved before the user's words, which it sends alone from then on."""
    if isinstance(part, Text):
        context, tag, words = part.text.rpartition("</context>")
        if "<context>" in context and words.strip():
            return [Text(context + tag, attached=True), Text(words.lstrip())]
    return [part]


def user_message(content: Content, name: str | None = None) -> Message:
    if content == []:
        raise Malformed("A message needs a `role` and `content`.")
    return new_message("user", [each for part in parts_of(content) for each in _split_context(part)], name=name)


def tool_message(call_id: str | None, content: Content) -> Message:
    if not call_id:
        raise Malformed("A tool's result needs the id of its call.")
    parts = parts_of(content)
    if any(isinstance(part, Text) and part.file for part in parts):
        raise Invalid("A tool's result can hold text and images, but no other files.")
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    return new_message("tool", [ToolResult(call_id, text, images=tuple(p for p in parts if isinstance(p, Image)))])
