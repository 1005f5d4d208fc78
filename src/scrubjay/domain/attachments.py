"""Rules for the files in messages: their names, their parts, and how their bytes leave a message to be stored."""

import binascii
import mimetypes
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated
from urllib.parse import unquote_to_bytes

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Attachment, Image, Message, Part, Text, ToolResult, spoken_text
from scrubjay.domain.records import Value, new_id
from scrubjay.domain.text import clean

READ_ATTACHMENT, SEND_FILE = "read_attachment", "send_file"
UNKNOWN_TYPE = "application/octet-stream"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # what every browser and chat shows
MAX_FILES = 20  # that one request can have read
MAX_INDEXED_CHARS = 200_000  # of a document, after what its message shows. Indexing a message holds the event loop.

_MAX_NAME_CHARS = 120
_MORE_TYPES = {  # that Python knows only from a file which some systems lack
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
    ".webp": "image/webp",
}
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,60}/[a-z0-9][\w.+-]{0,100}", re.ASCII)
# Control and direction marks can disguise an ending, and brackets or quotes would end the label that the model reads.
_UNSAFE_IN_NAME = re.compile('[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069<>"]')


class AttachmentSettings(Value, frozen=True):
    """The `[attachments]` table of scrubjay.toml."""

    transcription_model: Annotated[str, Meta(pattern=r"^[^/]+/.")] | None = None  # a handle: provider/model


def plain_name(name: str) -> str:
    """A file's name without its folders, and short. It keeps its ending."""
    name = _UNSAFE_IN_NAME.sub("", clean(re.split(r"[/\\]", name)[-1])).strip()
    name = name if len(name) <= _MAX_NAME_CHARS else f"{name[: _MAX_NAME_CHARS - 21]}…{name[-20:]}"
    return name if name.strip(".") else ""


def new_attachment(data: bytes, name: str, media_type: str = "") -> Attachment:
    """A missing name or media type is made from the other."""
    name, media_type = plain_name(name), media_type.partition(";")[0].strip().lower()
    if media_type == UNKNOWN_TYPE or not _MEDIA_TYPE.fullmatch(media_type):
        ending = f".{name.rpartition('.')[2].lower()}"
        media_type = _MORE_TYPES.get(ending) or mimetypes.guess_type(f"file{ending}")[0] or UNKNOWN_TYPE
    if not name:
        kind, ending = media_type.partition("/")[0], mimetypes.guess_extension(media_type) or ""
        name = (kind if kind in ("image", "audio") else "file") + ending.removesuffix(".bin")
    return Attachment(new_id("attachment"), name, media_type, len(data), data=data)


def unread_file(data: bytes, name: str, media_type: str = "") -> Text:
    """The part for a file in a request, until an `AttachmentReader` has read it."""
    return Text("", attached=True, file=new_attachment(data, name, media_type))


def is_unread(part: Part) -> bool:
    return isinstance(part, Text) and part.file is not None and not part.text


def decode_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64("".join(text.split()), strict_mode=True)
    except ValueError as error:
        raise Malformed(f"The data is not valid base64: {error}.") from None


def decode_data_url(url: str) -> tuple[str, bytes]:
    """Its media type and its bytes."""
    head, comma, data = url.partition(",")
    if not (head.startswith("data:") and comma):
        raise Malformed("A data URL has the form data:TYPE;base64,DATA.")
    return head[5:].partition(";")[0], decode_base64(data) if head.endswith(";base64") else unquote_to_bytes(data)


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{binascii.b2a_base64(data, newline=False).decode()}"


def masked_bytes(data: bytes, mask: Callable[[str], str]) -> bytes:
    """Without secrets, if it is text."""
    try:
        return mask(data.decode()).encode()
    except UnicodeDecodeError:
        return data


def sent_files(messages: Iterable[Message]) -> list[Attachment]:
    """What the agent sent back in these messages."""
    results = (result for message in messages if message.role == "tool" for result in message.results)
    return list({file.id: file for result in results for file in result.files}.values())


def map_images(message: Message, change: Callable[[Image], Image]) -> Message:
    def changed(part: Part) -> Part:
        if isinstance(part, ToolResult) and part.images:
            return replace(part, images=tuple(map(change, part.images)))
        return change(part) if isinstance(part, Image) else part

    return replace(message, parts=tuple(map(changed, message.parts)))


def map_files(message: Message, change: Callable[[Attachment], Attachment | None]) -> Message:
    def changed(part: Part) -> Part:
        if isinstance(part, ToolResult) and part.files:
            return replace(part, files=tuple(filter(None, map(change, part.files))))
        return replace(part, file=change(part.file)) if isinstance(part, Text) and part.file else part

    def image(each: Image) -> Image:
        return replace(each, file=change(each.file)) if each.file else each

    return map_images(replace(message, parts=tuple(map(changed, message.parts))), image)


def decoded(image: Image) -> Image:
    """An image in a data URL, as a file that is yet to be stored. Raises Malformed."""
    if not image.url.startswith("data:"):
        return image
    media_type, data = decode_data_url(image.url)
    return replace(image, url="", file=new_attachment(data, image.file.name if image.file else "", media_type))


def _decoded_or_empty(image: Image) -> Image:
    """A tool's or an import's broken image must not fail the commit. The model is told that one was left out."""
    try:
        return decoded(image)
    except Malformed:
        return replace(image, url="", file=new_attachment(b"", "image"))


def searched_text(message: Message) -> str:
    """What was said, and then whatever has been loaded of its documents."""
    rests = (part.file.text for part in message.parts if isinstance(part, Text) and part.file and part.file.text)
    return "\n".join([spoken_text(message), *rests])


def _holds_files(part: Part) -> bool:
    if type(part) is Text:
        return part.file is not None
    return type(part) is Image or (type(part) is ToolResult and bool(part.images or part.files))


def detach(messages: Sequence[Message]) -> tuple[Sequence[Message], dict[str, Attachment]]:
    """The messages as they are stored, and by id the attachments that were taken out of them, with their content."""
    taken: dict[str, Attachment] = {}
    if not any(_holds_files(part) for message in messages for part in message.parts):
        return messages, taken

    def reference(file: Attachment) -> Attachment:
        if file.data is not None:
            taken[file.id] = file
        return replace(file, data=None, text=None)

    return [map_files(map_images(each, _decoded_or_empty), reference) for each in messages], taken
