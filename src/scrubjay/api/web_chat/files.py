"""Files to and from a page."""

from collections.abc import Iterable

from scrubjay.api.routing import Call
from scrubjay.domain.attachments import data_url, decode_data_url, unread_file
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Attachment, Image, Message, Text
from scrubjay.store import attachments

INLINE_BYTES = 8 << 20  # of one response


def file_part(url: str, name: str, media_type: str) -> Text | Image:
    if url.startswith("data:"):
        declared, data = decode_data_url(url)
        return unread_file(data, name, media_type or declared)
    if url.startswith(("http://", "https://")) and media_type.startswith("image"):
        return Image(url)
    raise Invalid("Send a file's content, as a data URL. Only an image may be given by an http(s) address.")


def shown_files(message: Message) -> list[Attachment]:
    """What a user attached, or what the agent sent. The images that a tool shows the model are left out."""
    return message.files if message.role == "user" else [file for result in message.results for file in result.files]


class FileUrls:
    """A link or an `<img>` can't send a token, so files go in data URLs as far as there is room."""

    def __init__(self, call: Call) -> None:
        self._call, self._room = call, INLINE_BYTES
        self._inline: dict[str, str] = {}

    async def load(self, messages: Iterable[Message]) -> None:
        for file in (file for message in messages for file in shown_files(message)):
            fits = file.size <= self._room and file.id not in self._inline
            if fits and (data := await attachments.load(self._call.store, file.id)) is not None:
                self._inline[file.id], self._room = data_url(file.media_type, data), self._room - file.size

    def __call__(self, file: Attachment) -> str:
        return self._inline.get(file.id) or f"{self._call.request.base_url}v1/attachments/{file.id}"
