"""Reads what a Telegram message shows: its text with the entities written out, its files, and all else."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from mimetypes import guess_extension
from typing import Any

from msgspec.structs import replace

from scrubjay.domain.records import Json
from scrubjay.gateway.channels.adapter import FileKind, Inbound, InboundFile, Quote, kind_of

Download = Callable[[str, int | None, int], Awaitable[bytes]]  # from a file's id, its size and the most bytes to accept

# The first that a message has counts, as an animation is a document too.
_MEDIA: dict[str, tuple[FileKind | None, str]] = {
    "photo": ("image", "image/jpeg"),
    "voice": ("voice", "audio/ogg"),
    "audio": ("audio", "audio/mpeg"),
    "video": ("video", "video/mp4"),
    "video_note": ("video", "video/mp4"),
    "animation": ("video", "video/mp4"),
    "document": (None, ""),
    "sticker": ("sticker", "image/webp"),
}
_MARKERS = {"bold": "**", "italic": "*", "underline": "__", "strikethrough": "~~", "spoiler": "||", "code": "`"}
_UNREADABLE = {"story": "A story", "paid_media": "Paid media", "giveaway": "A giveaway", "gift": "A gift"}


class Reader:
    def __init__(self, me: Json, download: Download) -> None:
        self._me, self._download = me, download
        self._name = rf"@{re.escape(me['username'])}\b"

    def place(self, id: str, message: Json, user: Json | None = None) -> Inbound:
        """Where it was sent and by whom, with no content. `user` acted on it, if that is not its sender."""
        chat, as_chat = message["chat"], None if user else message.get("sender_chat")
        sender = user or as_chat or message["from"]  # beside `sender_chat`, `from` is one account for all such senders
        return Inbound(
            id=f"{self._me['id']}:{id}",
            message_id=str(message["message_id"]),
            chat_id=str(chat["id"]),
            thread=str(message["message_thread_id"]) if message.get("is_topic_message") else None,
            kind="direct" if chat["type"] == "private" else "group",
            sender_id=f"{'chat' if as_chat else ''}{sender['id']}",
            sender_name=_signed(sender, message) if as_chat else _name(sender),
            anonymous=("admin" if as_chat["id"] == chat["id"] else "channel") if as_chat else None,
            text="",
        )

    def read(self, id: str, album: list[Json]) -> Inbound | None:
        """Most messages are an album of one."""
        first = album[0]
        if "sender_chat" not in first and ("from" not in first or first["from"].get("is_bot")):
            return None
        own = [message for message in album if "forward_origin" not in message]
        text = "\n".join(filter(None, map(_text, own)))
        reply_to = self._reply_to(first)
        named = re.search(rf"(^/\w+|(?<!\w)){self._name}", text, re.IGNORECASE) is not None
        message = replace(
            self.place(id, first),
            text=re.sub(rf"^(/\w+)?{self._name}[,:]?", r"\1", text, flags=re.IGNORECASE).strip() or text,
            files=tuple(file for message in own for file in self._files(message)),
            notes=tuple(note for message in own for note in _notes(message)),
            forwarded=tuple(self._quote(message) for message in album if "forward_origin" in message),
            reply_to=reply_to,
            mentioned=named or (reply_to is not None and reply_to.from_bot),
        )
        return message if message.text or message.files or message.notes or message.forwarded else None

    def _reply_to(self, message: Json) -> Quote | None:
        replied = message.get("reply_to_message") or message.get("external_reply")
        # In a forum every message counts as a reply to the one that opened its topic.
        if not replied or "forum_topic_created" in replied:
            return None
        quote = self._quote(replied)
        if part := message.get("quote"):
            return replace(quote, text=_text(part), partial=bool(part.get("is_manual")))
        return quote

    def _quote(self, message: Json) -> Quote:
        origin = message.get("forward_origin") or message.get("origin") or message
        chat = origin.get("sender_chat") or (origin.get("chat") if origin.get("type") == "channel" else None)
        user = {} if chat else origin.get("sender_user") or origin.get("from") or {}
        return Quote(
            text="\n".join(filter(None, [_text(message), *(f"[{note}]" for note in _notes(message))])),
            author=_signed(chat, origin) if chat else _name(user) or origin.get("sender_user_name", ""),
            author_id=str(user["id"]) if user else None,
            message_id=str(message["message_id"]) if origin is message else None,
            from_bot=user.get("id") == self._me["id"],
            files=tuple(self._files(message)),
        )

    def _files(self, message: Json) -> Iterator[InboundFile]:
        if (field := next((field for field in _MEDIA if field in message), None)) is None:
            return
        file, (kind, media_type) = message[field], _MEDIA[field]
        if field == "photo":
            file = max(file, key=lambda size: size["width"] * size["height"])
        elif file.get("is_animated") or file.get("is_video"):  # a moving sticker, which its emoji stands for
            return
        media_type, size = file.get("mime_type", media_type), file.get("file_size")
        extension = ".ogg" if media_type == "audio/ogg" else guess_extension(media_type) or ""
        yield InboundFile(
            name=file.get("file_name") or field + extension,
            media_type=media_type,
            size=size,
            kind=kind or kind_of(media_type),
            download=partial(self._download, file["file_id"], size),
        )


def _name(who: Json) -> str:
    return who.get("title") or " ".join(filter(None, (who.get("first_name"), who.get("last_name"))))


def _signed(chat: Json, message: Json) -> str:
    return ", ".join(filter(None, (message.get("author_signature"), _name(chat))))


def _text(message: Json) -> str:
    """As Markdown. Entities nest, and count in UTF-16 code units."""
    if rich := message.get("rich_message"):
        return _rich(rich).strip()
    data = (message.get("text") or message.get("caption") or "").encode("utf-16-le")
    marks: defaultdict[int, list[str]] = defaultdict(list)
    closers: defaultdict[int, list[str]] = defaultdict(list)
    entities = message.get("entities") or message.get("caption_entities") or ()
    for entity in sorted(entities, key=lambda entity: (entity["offset"], -entity["length"])):
        start, end = entity["offset"], entity["offset"] + entity["length"]
        opener, closer = _around(entity)
        marks[start].append(opener)
        closers[end].insert(0, closer)
        if entity["type"].endswith("blockquote"):
            for at in range(start + 1, min(end, len(data) // 2)):
                if data[2 * at - 2 : 2 * at] == b"\n\0":
                    marks[at].insert(0, opener)
    text, last = "", 0
    for at in sorted({*marks, *closers, len(data) // 2}):
        text += data[2 * last : 2 * at].decode("utf-16-le", "replace") + "".join(closers[at] + marks[at])
        last = at
    return text


def _around(entity: Json) -> tuple[str, str]:
    match entity["type"]:
        case "text_link":
            return "[", f"]({entity['url']})"
        case "text_mention":
            return "@", f" ({entity['user']['id']})"
        case "pre":
            return f"```{entity.get('language', '')}\n", "\n```"
        case "blockquote" | "expandable_blockquote":
            return "> ", ""
        case "date_time":
            return "", f" ({datetime.fromtimestamp(entity['unix_time'], UTC):%Y-%m-%d %H:%M} UTC)"
        case other:
            return (_MARKERS.get(other, ""),) * 2


def _rich(part: Any) -> str:
    """The words and links of a message that is made of blocks."""
    if not isinstance(part, dict):
        return "".join(map(_rich, part)) if isinstance(part, list) else part or ""
    fields = ("text", "expression", "alternative_text", "summary", "caption", "credit")
    lines = [_rich(part.get(field)) for field in fields]
    lines += [" | ".join(map(_rich, row)) for row in part.get("cells", ())]
    lines += map(_rich, (*part.get("blocks", ()), *part.get("items", ())))
    text = "\n".join(filter(None, lines))
    if part.get("type") in ("photo", "video", "animation", "audio", "voice_note", "map"):
        return f"[{part['type']}, not passed on] {text}".strip()
    return f"[{text}]({part['url']})" if "url" in part else f"{part['label']} {text}" if "label" in part else text


def _notes(message: Json) -> Iterator[str]:
    if sticker := message.get("sticker"):
        yield f"Sticker {sticker.get('emoji', '')}".strip()
    venue = message.get("venue", {})
    if place := message.get("location") or venue.get("location"):
        where = (venue.get("title"), venue.get("address"), f"{place['latitude']}, {place['longitude']}")
        yield f"{'Live location' if place.get('live_period') else 'Location'}: {', '.join(filter(None, where))}"
    if contact := message.get("contact"):
        yield f"Contact: {_name(contact)}, {contact['phone_number']}"
    if poll := message.get("poll"):
        question = " ".join(filter(None, (poll["question"], poll.get("description"))))
        yield f"Poll: {question} Options: {'; '.join(option['text'] for option in poll['options'])}"
    if checklist := message.get("checklist"):
        tasks = (task["text"] + (" (done)" if task.get("completion_date") else "") for task in checklist["tasks"])
        yield f"Checklist: {checklist['title']}. Tasks: {'; '.join(tasks)}"
    if dice := message.get("dice"):
        yield f"Threw {dice['emoji']} and got {dice['value']}"
    for field in ("game", "invoice"):
        if field in message:
            yield f"{field.title()}: {message[field]['title']}. {message[field]['description']}"
    for row in message.get("reply_markup", {}).get("inline_keyboard", ()):
        yield from (f"Button: {button['text']} ({button['url']})" for button in row if "url" in button)
    if "reply_to_story" in message:
        yield "This answers a story, which bots can't see"
    yield from (f"{name}, which bots can't see" for field, name in _UNREADABLE.items() if field in message)
