"""Reads a room's events as people's messages."""

import html
import re
from functools import partial
from itertools import dropwhile
from urllib.parse import unquote

from msgspec.structs import replace

from scrubjay.domain.records import Json
from scrubjay.gateway.channels.adapter import FileKind, Inbound, InboundFile, Quote, SendError, kind_of
from scrubjay.gateway.channels.adapters.matrix.client import Client, table_at, text_at
from scrubjay.gateway.channels.adapters.matrix.reactions import latest_content, press_of
from scrubjay.gateway.channels.adapters.matrix.rooms import Room

_POLLS = ("m.poll.start", "org.matrix.msc3381.poll.start")
MESSAGE_TYPES = ("m.room.message", "m.sticker", "m.reaction", *_POLLS)
_MEDIA = ("m.image", "m.file", "m.audio", "m.video")
_LINK = re.compile(r"""<a\s[^<>]{0,200}?href=["']([^"'<>]{1,2000})["'][^<>]{0,200}>([^<]{0,500})""", re.IGNORECASE)
_PERSON_LINK = re.compile(r"https://matrix\.to/#/(@[^?/]+)|matrix:u/([^?/]+)")


class EventReader:
    def __init__(self, client: Client, me: str, room: Room) -> None:
        self._client, self._me, self._room = client, me, room

    async def read(self, event: Json) -> Inbound | None:
        """None for what is no person's message. Bots write `m.notice`, and answering one could start a loop."""
        room, content, sender = self._room, table_at(event, "content"), event["sender"]
        message = Inbound(
            id=f"{self._me}:{event['event_id']}",
            chat_id=room.chat_id,
            kind="direct" if room.person else "group",
            sender_id=sender,
            sender_name=room.name_of(sender),
            message_id=event["event_id"],
            text="",
        )
        if event["type"] == "m.reaction":
            if not (press := await press_of(self._client, room.id, event)):
                return None
            thread = _thread_of(await self._client.event(room.id, press.message_id))
            return replace(message, thread=thread, text=press.value, press=press, mentioned=True)
        if text_at(content, "m.relates_to", "rel_type") == "m.replace":
            # An edit has no relations of its own: those of the original hold.
            event = await self._client.event(room.id, text_at(content, "m.relates_to", "event_id"))
            if event.get("sender") != sender or text_at(event, "content", "m.relates_to", "rel_type") == "m.replace":
                return None
            content = table_at(content, "m.new_content")
            message = replace(message, message_id=event["event_id"], edits=event["event_id"])
        text, files, notes = self._parts(event, content)
        if content.get("msgtype") == "m.notice" or not (text or files or notes):
            return None
        thread, reply_to = _thread_of(event), await self._quote(_answered(event))
        own_words = self._without_address(text, content)
        return replace(
            message,
            thread=thread,
            text=own_words or text,
            files=files,
            notes=notes,
            reply_to=reply_to,
            thread_start=partial(self._quote, thread) if thread else None,
            mentioned=self._names_bot(content, text) or bool(reply_to and reply_to.from_bot),
        )

    async def _quote(self, event_id: str) -> Quote | None:
        try:
            event = await self._client.event(self._room.id, event_id)
        except SendError:
            return None
        if not event:
            return None
        text, files, notes = self._parts(event, latest_content(event))
        return Quote(
            text="\n".join(filter(None, (text, *notes))),
            author=self._room.name_of(event["sender"]),
            author_id=event["sender"],
            message_id=event_id,
            from_bot=event["sender"] == self._me,
            files=files,
        )

    def _parts(self, event: Json, content: Json) -> tuple[str, tuple[InboundFile, ...], tuple[str, ...]]:
        """Its text, its file, and what else it shows."""
        body, type = text_at(content, "body"), text_at(content, "msgtype")
        if _answered(event) and re.match(r"> (\* )?<@", body):  # older clients copy the message that is answered
            body = "\n".join(dropwhile(lambda line: line.startswith(">"), body.split("\n")))
        if event["type"] in _POLLS:
            return "", (), (f"Poll: {_poll_text(content)}",)
        if event["type"] == "m.sticker":
            return "", (self._file(content, body or "sticker", "sticker"),), ()
        if type == "m.location":
            return "", (), (f"Location: {text_at(content, 'geo_uri').removeprefix('geo:')} ({body})",)
        if type == "m.emote":
            body = f"* {self._room.name_of(event['sender'])} {body}"
        if type not in _MEDIA:
            return self._with_links(body, content), (), ()
        name = text_at(content, "filename") or body
        kind: FileKind | None = "voice" if "org.matrix.msc3245.voice" in content else None
        return "" if body == name else self._with_links(body, content), (self._file(content, name, kind),), ()

    def _file(self, content: Json, name: str, kind: FileKind | None) -> InboundFile:
        media_type, size = text_at(content, "info", "mimetype"), table_at(content, "info").get("size")
        size = size if isinstance(size, int) else None
        return InboundFile(
            name=name,
            media_type=media_type,
            size=size,
            kind=kind or kind_of(media_type or text_at(content, "msgtype").removeprefix("m.")),
            download=partial(self._client.download, text_at(content, "url"), size),
        )

    def _with_links(self, body: str, content: Json) -> str:
        """The plain text may have only a link's label, or only the name of a person who is mentioned."""
        done, rest = "", body.strip()
        for label, target in _links(content):
            if target != self._me and target.removeprefix("mailto:") not in body:
                before, found, rest = rest.partition(label) if label and label in rest else (rest, "", "")
                done += f"{before}{found} ({target})"
        return done + rest

    def _names_bot(self, content: Json, text: str) -> bool:
        named = table_at(content, "m.mentions").get("user_ids")
        typed = re.search(rf"{re.escape(self._me)}(?![\w:-]|\.\w)", text)
        linked = any(target == self._me for _, target in _links(content))
        return (isinstance(named, list) and self._me in named) or bool(typed) or linked

    def _without_address(self, text: str, content: Json) -> str:
        """Drops a mention of the bot from the start, so that a command can follow it."""
        if not self._names_bot(content, text):
            return text
        labels = [label for label, target in _links(content) if target == self._me and label]
        names = "|".join(map(re.escape, (self._me, *labels, self._room.name_of(self._me))))
        return re.sub(rf"\A@?(?:{names})(?![\w'\u2019])[,:]?", "", text).strip()


def _links(content: Json) -> list[tuple[str, str]]:
    """The label of each link in its HTML, with the address or the user id that it leads to."""
    found = []
    for address, label in _LINK.findall(text_at(content, "formatted_body").rpartition("</mx-reply>")[2]):
        person = _PERSON_LINK.match(unquote(address := html.unescape(address)))
        found.append((html.unescape(label).strip(), (person[1] or f"@{person[2]}") if person else address))
    return found


def _thread_of(event: Json) -> str | None:
    relation = table_at(event, "content", "m.relates_to")
    return text_at(relation, "event_id") or None if relation.get("rel_type") == "m.thread" else None


def _answered(event: Json) -> str:
    """In a thread every message poses as a reply, for clients that don't know threads."""
    relation = table_at(event, "content", "m.relates_to")
    return "" if relation.get("is_falling_back") else text_at(relation, "m.in_reply_to", "event_id")


def _poll_text(content: Json) -> str:
    forms = content.get("m.text")
    first = forms[0] if isinstance(forms, list) and forms else None
    return text_at(first, "body") or text_at(content, "org.matrix.msc1767.text") or text_at(content, "body")
