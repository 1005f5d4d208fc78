"""Turns a file that somebody sent into the parts of a message: an image, a document's text, or a transcript."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.context.budgets import Budgets
from scrubjay.context.run_context import RunContext
from scrubjay.domain.attachments import (
    MAX_FILES,
    READ_ATTACHMENT,
    AttachmentSettings,
    is_unread,
    new_attachment,
    plain_name,
)
from scrubjay.domain.errors import Invalid, ScrubjayError, TooLarge
from scrubjay.domain.messages import Attachment, Image, Message, Part, Text
from scrubjay.domain.spending import payer_of
from scrubjay.domain.text import clean
from scrubjay.memory.files.reader import read_document
from scrubjay.models.images import image_type
from scrubjay.store import spending
from scrubjay.store.sql import Store

log = logging.getLogger(__name__)

_READ_SECONDS = 60  # a person is waiting
_MAX_SHOWN_BYTES = 24_000  # of one document's text, in UTF-8: about 6,000 tokens
_WINDOW_SHARE = 8  # a document takes at most this part of the context window
# A file's text must not end its own label, or pass for the server's.
_SERVER_TAG = re.compile(r"<(?=/file\b|[\s/]{0,20}(system_message|system_note|summary_of_earlier_messages)\b)", re.I)
# Transcription services go by a file's ending, and know few.
_AUDIO_ENDINGS = {"oga": "ogg", "opus": "ogg", "mpeg": "mp3", "mp4": "m4a", "wave": "wav", "weba": "webm"}


class Received(NamedTuple):
    parts: tuple[Text | Image, ...]
    problem: str | None = None  # for the person. The parts then tell the model the same.


def refused(name: str, reason: str) -> Received:
    """For a file that is not kept. `reason` is a sentence."""
    problem = f"{plain_name(name) or 'The file'} could not be read. {reason}"
    return Received((Text(f"[A file was sent. {problem}]", attached=True),), problem)


def _document(file: Attachment, text: str, room: int, has_tools: bool) -> Text:
    shown = text[:room].encode()[:room].decode(errors="ignore")
    if len(shown) < len(text):
        shown = shown[: shown.rfind("\n", len(shown) // 2) + 1 or None]
    body = _SERVER_TAG.sub("&lt;", shown).rstrip()
    label = f'<file name="{file.name}" id="{file.id}">\n{body}\n</file>'
    if len(shown) == len(text):
        return Text(label, attached=True, file=replace(file, text=text))
    how = f" For more, call {READ_ATTACHMENT} with offset={len(shown)}." if has_tools else ""
    more = f"[These are the first {len(shown)} of its {len(text)} characters.{how}]"
    return Text(f"{label}\n{more}", attached=True, file=replace(file, text=text, unshown=len(text) - len(shown)))


class AttachmentReader:
    """Stores nothing: the parts carry their bytes until their message is stored."""

    def __init__(self, store: Store, settings: Callable[[], AttachmentSettings], max_mb: int, budgets: Budgets) -> None:
        self._store, self._settings, self._max_mb, self._budgets = store, settings, max_mb, budgets
        self.max_bytes = max_mb << 20
        self._decoding = asyncio.Semaphore(2)  # each image or document can take much memory

    def too_large(self, name: str) -> Received:
        return refused(name, f"It is too large: the limit is {self._max_mb} MB.")

    async def read(
        self, ctx: RunContext, data: bytes, name: str, media_type: str, *, own_words: bool = True, among: int = 1
    ) -> Received:
        """A bad file raises nothing. Without `own_words`, a transcript doesn't count as the sender's statement.

        `among` is the number of files in the message. More than two share the room of two documents.
        """
        if len(data) > self.max_bytes:
            return self.too_large(name)
        if not data:
            return refused(name, "It is empty.")
        file = new_attachment(data, name, media_type)
        if file.media_type.startswith("audio/"):
            return await self._voice_note(ctx, file, data, own_words)
        try:
            async with self._decoding:
                if kind := await asyncio.to_thread(image_type, data, file.media_type):
                    return Received((Image("", file=new_attachment(data, name, kind)),))
                if file.media_type.startswith("video/"):
                    raise Invalid("Videos are not supported.")
                text = await read_document(data, file.name, file.media_type, max_mb=self._max_mb, seconds=_READ_SECONDS)
        except Invalid as error:
            return refused(file.name, str(error))
        room = min(_MAX_SHOWN_BYTES, 4 * ctx.context_window // _WINDOW_SHARE or _MAX_SHOWN_BYTES)
        return Received((_document(file, text, 2 * room // max(among, 2), bool(ctx.tools)),))

    async def read_all(self, ctx: RunContext, messages: Sequence[Message]) -> Sequence[Message]:
        """Reads each `unread_file`, for a caller who can send again: a file that can't be kept raises."""
        if not (count := sum(is_unread(part) for message in messages for part in message.parts)):
            return messages
        if count > MAX_FILES:
            raise Invalid(f"A request may hold at most {MAX_FILES} files, and this one has {count}.")

        async def parts_of(part: Part) -> tuple[Part, ...]:
            if not (isinstance(part, Text) and part.file and is_unread(part)):
                return (part,)
            file = part.file
            got = await self.read(ctx, file.data or b"", file.name, file.media_type, among=count)
            if got.problem and not got.parts[0].file:
                raise (TooLarge if file.size > self.max_bytes else Invalid)(got.problem)
            return got.parts

        return [
            replace(message, parts=tuple([each for part in message.parts for each in await parts_of(part)]))
            for message in messages
        ]

    async def _voice_note(self, ctx: RunContext, file: Attachment, data: bytes, own_words: bool) -> Received:
        try:
            said = await self._transcript(ctx, file, data)
        except Invalid as error:
            problem = f"{file.name} was not transcribed: {error}"
            label = Text(f"[A voice note was sent. {problem}]", attached=True, file=replace(file, problem=problem))
            return Received((label,), problem)
        label = Text(f"[A voice note was sent: {file.name}. Its transcript follows.]", attached=True, file=file)
        return Received((label, Text(said, attached=not own_words)))

    async def _transcript(self, ctx: RunContext, file: Attachment, data: bytes) -> str:
        if not (model := self._settings().transcription_model):
            raise Invalid("this server has no transcription model. Please type your message instead.")
        store, payer = self._store.within(ctx.request.project), payer_of(ctx.request, ctx.owner_id, ctx.agent.id)
        subtype = file.media_type.partition("/")[2].removeprefix("x-").removeprefix("vnd.")
        ending = _AUDIO_ENDINGS.get(subtype, subtype)
        try:
            await self._budgets.check_background(store, payer, [model])
            async with spending.metered(store, payer):
                said = await ctx.models.transcribe(model, data, f"audio.{ending}", file.media_type)
        except ScrubjayError as error:
            log.warning("A voice note for %s was not transcribed: %s", ctx.agent.name, error)
            raise Invalid("transcription failed, and the server's log has the cause.") from None
        if not (said := clean(said).strip()):
            raise Invalid("no speech was heard in it.")
        return _SERVER_TAG.sub("&lt;", said)
