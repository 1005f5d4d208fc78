"""Finds the copies that the server made of a message's files. They are stored under ids of their own."""

from msgspec.structs import replace

from scrubjay.domain.messages import Image, Message, Part, Text, ToolResult
from scrubjay.store import attachments
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Store


def _is_quoted(part: Part) -> bool:
    return isinstance(part, Text | Image) and part.quoted_user is not None


async def file_copies(store: Store, original: Message) -> dict[str, str]:
    """By file id, the message that quotes it or has it from a tool. A file that a person sent again is their own."""
    own = replace(original, parts=tuple(part for part in original.parts if not _is_quoted(part)))
    alike = {id: holder for file in own.files for id, holder in await attachments.with_same_bytes(store, file.id)}
    found: dict[str, str] = {}
    for message in (await MESSAGES.by_ids(store, set(alike.values()) - {original.id})).values():
        made = tuple(part for part in message.parts if _is_quoted(part) or isinstance(part, ToolResult))
        found |= {
            file.id: message.id for file in replace(message, parts=made).files if alike.get(file.id) == message.id
        }
    return found
