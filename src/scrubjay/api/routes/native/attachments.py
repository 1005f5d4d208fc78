"""Downloading a message's file."""

from typing import Annotated
from urllib.parse import quote

from starlette.responses import Response

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.responses import Content
from scrubjay.api.routing import Call, Router
from scrubjay.domain.attachments import IMAGE_TYPES, UNKNOWN_TYPE
from scrubjay.domain.errors import NotFound
from scrubjay.domain.messages import Attachment
from scrubjay.domain.text import clean
from scrubjay.store import attachments
from scrubjay.store.messages import MESSAGES

router = Router("/v1/attachments")

# Anybody may have made the file, and it comes from the console's origin, so it must never run as a page or a script.
_INERT = {
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


Download = Annotated[Response, Content(UNKNOWN_TYPE), Content("image/*"), Content("audio/*")]


async def _is_visible(call: Call, file: Attachment) -> bool:
    """A token gets the files of the messages that it is shown."""
    if not call.caller.token or not (message_id := await attachments.message_id_of(call.store, file.id)):
        return True
    shown = MessageFilter(call.caller.token).message(await MESSAGES.get(call.store, message_id))
    return shown is not None and any(each.id == file.id for each in shown.files)


@router.get("/{attachment_id}", users=True)
async def download_attachment(call: Call, attachment_id: str) -> Download:
    """The bytes as they were sent. Only images and audio come with their own media type."""
    file = await attachments.find(call.store, id := clean(attachment_id))
    if not (file and await _is_visible(call, file)) or (data := await attachments.load(call.store, id)) is None:
        raise NotFound(f"Attachment {id} not found.")
    kind = file.media_type
    is_media = kind in IMAGE_TYPES or (kind.startswith("audio/") and "+" not in kind)  # +xml can be a page
    named = {"content-disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
    return Response(data, headers=_INERT | named, media_type=kind if is_media else UNKNOWN_TYPE)
