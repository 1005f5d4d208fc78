"""Turns all that a chat shows of a message into what the model reads.

Only the sender's own words are plain text. The rest is `attached`, so that no fact about them is drawn from it.
"""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.attachments import MAX_FILES, plain_name
from scrubjay.domain.deliveries import ChatLine
from scrubjay.domain.messages import EDIT_NOTE, Image, Message, Text, new_message
from scrubjay.domain.text import clean
from scrubjay.engine.attachments import AttachmentReader, Received, refused
from scrubjay.gateway.channels import routing
from scrubjay.gateway.channels.adapter import DownloadError, InboundFile, Quote
from scrubjay.gateway.channels.arrival import Arrival
from scrubjay.gateway.silence import NO_REPLY

MAX_QUOTE_CHARS = 4000

_EDITED = f"{EDIT_NOTE} Don't repeat what you did for it. If the change needs no answer, write only {NO_REPLY}.]"


class Content(NamedTuple):
    line: ChatLine
    problems: list[str]  # with its files, for the sender
    quotes_others: bool  # it brings in the words of somebody else in the group


def _name(chosen: str) -> str:
    return " ".join(re.sub(r"[():\[\]]", " ", chosen).split())


def _note(text: str) -> Text:
    return Text(f"[{' '.join(text.split())}]", attached=True)


def _quoted(heading: str, text: str) -> Text:
    """Each line is marked, so that none can pass for the sender's or the server's."""
    return Text("\n".join([f"[{heading}]", *(f"> {line}" for line in clean(text).splitlines())]), attached=True)


def _clipped(text: str) -> str:
    return text if len(text) <= MAX_QUOTE_CHARS else f"{text[:MAX_QUOTE_CHARS]}…"


class ContentReader:
    """Reads one message, whose sender is allowed to write."""

    def __init__(self, attachments: AttachmentReader, ctx: RunContext, arrival: Arrival) -> None:
        self._attachments, self._ctx, self._arrival = attachments, ctx, arrival
        self._problems: list[str] = []
        self._file_count, self._files_read = 0, 0

    async def read(self) -> Content:
        arrival, message, text = self._arrival, self._arrival.message, self._arrival.message.text
        context = await self._context()
        quotes = [*message.forwarded, *(quote for _, quote in context)]
        self._file_count = len(message.files) + sum(len(quote.files) for quote in quotes)
        parts: list[Text | Image] = [Text(_EDITED, attached=True)] if message.edits else []
        parts += await self._files(message.files, own_words=not message.forwarded)
        for quote in message.forwarded:
            origin = f" from {name}" if (name := _name(quote.author)) else ""
            words = _quoted(f"A forwarded message{origin}. These are not the sender's own words.", quote.text)
            parts += self._attributed(quote, [words, *await self._files(quote.files, own_words=False)])
        parts += [_quoted("Shown with the message", note) for note in message.notes]
        for relation, quote in context:
            words = _quoted(f"{relation} {self._whose(quote)}", _clipped(quote.text))
            if arrival.addressed and not quote.from_bot:
                files = await self._files(quote.files, own_words=False)
            else:
                files = [_note(f"It has the file {plain_name(file.name)}") for file in quote.files]
            parts += self._attributed(quote, [words, *files])
        if not arrival.sender.direct:
            # Further lines are indented, so that nobody can write one that looks like somebody else's.
            text = f"{_name(message.sender_name)} ({message.sender_id}): ".lstrip() + "\n  ".join(text.splitlines())
        others = any(not quote.from_bot and quote.author_id != message.sender_id for _, quote in context)
        line = ChatLine(text, arrival.user_id, arrival.sender.user_id, await self._filtered(parts))
        return Content(line, self._problems, others and not arrival.sender.direct)

    async def _context(self) -> list[tuple[str, Quote]]:
        """The messages that this one refers to. A direct chat's threads share its conversation."""
        arrival, message = self._arrival, self._arrival.message
        unknown = arrival.sender.direct or self._ctx.conversation is None
        start = await message.thread_start() if message.thread_start and unknown and arrival.addressed else None
        context = [("In a thread under", start)] if start else []
        if (quote := message.reply_to) and (quote.partial or not start or quote.message_id != start.message_id):
            context.append(("In reply to this part of" if quote.partial else "In reply to", quote))
        return context

    def _attributed(self, quote: Quote, parts: list[Text | Image]) -> list[Text | Image]:
        """So that they are erased with their author."""
        if quote.from_bot or quote.author_id is None:
            return parts
        author = routing.user_id(self._arrival.settings, self._arrival.account, quote.author_id)
        return [replace(part, quoted_user=author) for part in parts]

    def _whose(self, quote: Quote) -> str:
        if quote.from_bot:
            return "a message of yours"
        if quote.author_id == self._arrival.sender.id:
            return "an earlier message of the sender's"
        return f"a message from {_name(quote.author) or 'somebody else'}"

    async def _files(self, files: Sequence[InboundFile], *, own_words: bool) -> list[Text | Image]:
        parts: list[Text | Image] = []
        for file in files:
            got = await self._file(file, own_words and file.kind == "voice")
            parts += got.parts
            if got.problem and file.kind != "sticker":
                self._problems.append(got.problem)
        return parts

    async def _file(self, file: InboundFile, own_words: bool) -> Received:
        reader = self._attachments
        if file.kind == "video":
            return refused(file.name, "Videos are not supported.")
        if self._files_read >= MAX_FILES:
            return refused(file.name, f"I read at most {MAX_FILES} files of one message.")
        if (file.size or 0) > reader.max_bytes:
            return reader.too_large(file.name)
        self._files_read += 1
        try:
            data = await file.download(reader.max_bytes)
        except DownloadError as error:
            return refused(file.name, str(error))
        among = min(self._file_count, MAX_FILES)
        return await reader.read(self._ctx, data, file.name, file.media_type, own_words=own_words, among=among)

    async def _filtered(self, parts: list[Text | Image]) -> tuple[Text | Image, ...]:
        """A hook that censors messages would be of no use if a quote or a transcript went round it."""
        ctx, kept = self._ctx, list[Text | Image]()
        for part in parts:
            if isinstance(part, Text) and not part.file:
                text = await ctx.hooks.call("message_received", ctx=ctx, text=part.text, message=self._arrival.message)
                kept += [] if text == "" else [replace(part, text=text or part.text)]
            else:
                kept.append(part)
        return tuple(kept)


def to_messages(earlier: list[ChatLine], last: ChatLine, timezone: str) -> list[Message]:
    """A message for each stretch of lines by one sender."""
    lines = [*earlier, last]
    if earlier:
        lines[0] = replace(lines[0], text=f"[Earlier in this chat, not yet answered]\n{lines[0].text}")
        lines[-1] = replace(last, text=f"[The message to answer]\n{last.text}")
    return [
        new_message("user", _parts(list(stretch)), sender_id=sender_id, timezone=timezone)
        for sender_id, stretch in groupby(lines, lambda line: line.sender_id)
    ]


def _parts(lines: list[ChatLine]) -> list[Text | Image]:
    parts: list[Text | Image] = []
    waiting: list[str] = []
    for line in lines:
        waiting += [line.text] if line.text else []
        if line.parts or line is lines[-1]:
            parts += [Text("\n".join(waiting)), *line.parts] if waiting else line.parts
            waiting = []
    return parts
