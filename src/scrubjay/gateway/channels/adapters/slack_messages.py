"""Reads what a Slack message shows: its text with names and links written out, its files, blocks and attachments."""

import asyncio
import html
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
from msgspec.structs import replace
from slack_sdk.web.async_client import AsyncWebClient

from scrubjay.domain.records import Json
from scrubjay.domain.text import clean, clean_json
from scrubjay.gateway.channels import downloads
from scrubjay.gateway.channels.adapter import DownloadError, Inbound, InboundFile, Quote, SendError, kind_of
from scrubjay.gateway.channels.adapters.slack_api import call

log = logging.getLogger(__name__)

LOOKUP_SECONDS = 2  # Slack sends an event again unless it is acknowledged within 3
MAX_LOOKUPS = 10  # for one message
MAX_NAMES = 5000
_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
_BRACKETS = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


class Reader:
    def __init__(self, web: AsyncWebClient, me: Json, base_url: str | None) -> None:
        self._web, self._bot_id = web, me["user_id"]
        self._trusted = downloads.own_hosts(base_url, "files.slack.com")
        self._names: dict[str, str] = {self._bot_id: me["user"]}

    async def place(self, id: str, chat_id: str, sender_id: str, message: Json, team_id: str | None) -> Inbound:
        """Where something happened and who did it, with no content."""
        await self._look_up([sender_id])
        return Inbound(
            id=id,
            message_id=message.get("ts", ""),
            chat_id=chat_id,
            thread=_thread(message),
            kind="direct" if chat_id.startswith("D") else "channel",
            sender_id=sender_id,
            sender_name=self._names.get(sender_id, ""),
            text="",
            team_id=team_id,
        )

    async def read(self, payload: Json) -> Inbound | None:
        message = event = payload.get("event") or {}
        if event.get("subtype") == "message_changed":
            message, before = event["message"], event.get("previous_message") or {}
            if "edited" not in message or message.get("text") == before.get("text"):  # a preview, or a reply count
                return None
        if (
            event.get("type") not in ("message", "app_mention")
            or message.get("subtype") not in _SUBTYPES
            or message.get("bot_id")
            or message.get("user") in (None, self._bot_id)
        ):
            return None
        if name := (message.get("user_profile") or {}).get("real_name"):
            self._names[message["user"]] = name
        chat_id, ts, edited = event["channel"], message["ts"], message.get("edited")
        # A mention arrives as two events, with different event ids.
        id = f"{chat_id}:{ts}" + (f":{edited['ts']}" if edited else "")
        await self._look_up([message["user"], *_mentioned(message)])
        place = await self.place(id, chat_id, message["user"], message, payload.get("team_id"))
        text, bot = message.get("text") or "", rf"<@{re.escape(self._bot_id)}(\|[^>]*)?>"
        read = replace(
            place,
            text=self._text(re.sub(rf"^\s*{bot}[,:]?", "", text).strip() or text),
            files=tuple(self._files(message)),
            notes=tuple(self._notes(message)),
            forwarded=tuple(map(self._shared, filter(_is_shared, message.get("attachments") or ()))),
            edits=ts if edited else None,
            mentioned=re.search(bot, text) is not None or message.get("parent_user_id") == self._bot_id,
        )
        if read.thread is None:
            return read
        start = partial(self._thread_start, chat_id, read.thread)
        # The threads of a direct chat share its conversation, so there a thread is simply a reply.
        return replace(read, reply_to=await start()) if read.kind == "direct" else replace(read, thread_start=start)

    async def _thread_start(self, chat_id: str, ts: str) -> Quote | None:
        try:
            asking = self._web.conversations_replies(channel=chat_id, ts=ts, limit=1)
            found = (await call(asyncio.wait_for(asking, LOOKUP_SECONDS))).get("messages")
        except SendError as error:
            log.warning("The message above a thread could not be read. %s", error)
            return None
        if not found:
            return None
        message = clean_json(found[0])
        await self._look_up([*filter(None, [message.get("user")]), *_mentioned(message)])
        shared = map(self._shared, filter(_is_shared, message.get("attachments") or ()))
        notes = (*self._notes(message), *(f"Shared from {each.author}: {each.text}" for each in shared))
        return Quote(
            text="\n".join([self._text(message.get("text") or ""), *(f"[{note}]" for note in notes)]).strip(),
            author=self._names.get(message.get("user")) or message.get("username", ""),
            author_id=message.get("user"),
            message_id=ts,
            from_bot=message.get("user") == self._bot_id,
            files=tuple(self._files(message)),
        )

    async def _look_up(self, ids: list[str]) -> None:
        async def one(id: str) -> None:
            try:
                user = (await call(asyncio.wait_for(self._web.users_info(user=id), LOOKUP_SECONDS)))["user"]
                self._names[id] = clean(user.get("real_name") or user.get("name") or "")
            except SendError as error:
                if error.kind == "refused":
                    self._names[id] = ""

        if len(self._names) > MAX_NAMES:
            self._names = {self._bot_id: self._names[self._bot_id]}
        await asyncio.gather(*map(one, [id for id in dict.fromkeys(ids) if id not in self._names][:MAX_LOOKUPS]))

    def _text(self, mrkdwn: str) -> str:
        def written(found: re.Match[str]) -> str:
            target, label = found[1], found[2]
            if target[0] in "@#":
                return target[0] + (label or self._names.get(target[1:]) or target[1:])
            if target[0] == "!":  # a group, a date, or everybody
                return label or f"@{target[1:]}"
            if label and target not in (label, *(scheme + label for scheme in ("http://", "mailto:", "tel:"))):
                return f"[{label}]({target})"
            return label or target

        return html.unescape(_BRACKETS.sub(written, mrkdwn))

    def _blocks(self, part: Any) -> str:
        """The words of any block or element, whatever its type."""
        if not isinstance(part, dict):
            return "\n".join(filter(None, map(self._blocks, part))) if isinstance(part, list) else part or ""
        match part.get("type"):
            case "mrkdwn" | "plain_text":
                return self._text(part["text"])
            case "user" | "channel":
                return self._text(f"<@{part['user_id']}>" if "user_id" in part else f"<#{part['channel_id']}>")
            case "emoji":
                return f":{part['name']}:"
            case "rich_text_section" | "rich_text_quote" | "rich_text_preformatted":
                return "".join(map(self._blocks, part["elements"]))
            case "table":
                return "\n".join(" | ".join(map(self._blocks, row)) for row in part["rows"])
        text = self._blocks([part.get(key) for key in ("title", "text", "alt_text", "fields", "elements", "accessory")])
        return (f"[{text}]({part['url']})" if text else part["url"]) if part.get("url") else text

    def _attachment(self, attachment: Json) -> str:
        title, link = attachment.get("title"), attachment.get("title_link")
        fields = (f"{field.get('title', '')}: {field.get('value', '')}" for field in attachment.get("fields") or ())
        parts = (attachment.get("pretext"), f"{title} ({link})" if title and link else title, attachment.get("text"))
        text = self._text("\n".join(filter(None, (*parts, *fields))))
        text = "\n".join(filter(None, (text, self._blocks(attachment.get("blocks")))))
        original = [each["message"].get("blocks") for each in attachment.get("message_blocks") or ()]
        return text or self._blocks(original) or self._text(attachment.get("fallback") or "")

    def _shared(self, attachment: Json) -> Quote:
        channel = attachment.get("channel_name")
        return Quote(
            text=self._attachment(attachment),
            author=" in ".join(filter(None, (attachment.get("author_name"), channel and f"#{channel}"))),
            author_id=attachment.get("author_id"),
            from_bot=attachment.get("author_id") == self._bot_id,
            files=tuple(self._files(attachment)),
        )

    def _notes(self, message: Json) -> Iterator[str]:
        # `text` says the same as the rich text blocks.
        blocks = [block for block in message.get("blocks") or () if block.get("type") != "rich_text"]
        if (shown := self._blocks(blocks)) and shown != self._text(message.get("text") or ""):
            yield f"Also shown: {shown}"
        for attachment in message.get("attachments") or ():
            if not _is_shared(attachment) and (text := self._attachment(attachment)):
                yield f"{'Link preview' if 'from_url' in attachment else 'Attachment'}: {text}"
        for file in message.get("files") or ():
            if file.get("is_external"):
                yield f"A file that is kept outside Slack: {file.get('name')} ({file.get('url_private')})"

    def _files(self, message: Json) -> Iterator[InboundFile]:
        for file in message.get("files") or ():
            if not file.get("is_external"):
                media_type = file.get("mimetype") or ""
                yield InboundFile(
                    name=file.get("name") or "file",
                    media_type=media_type,
                    size=file.get("size"),
                    kind="voice" if file.get("subtype") == "slack_audio" else kind_of(media_type),
                    download=partial(self._download, file),
                )

    async def _download(self, file: Json, max_bytes: int) -> bytes:
        if file.get("file_access") == "check_file_info":  # from another organization: the event has only its id
            with suppress(SendError):
                file = (await call(self._web.files_info(file=file["id"])))["file"]
        if not (url := file.get("url_private_download") or file.get("url_private")):
            raise DownloadError("Slack does not let me see it.")

        def check(response: aiohttp.ClientResponse) -> None:
            is_page = file.get("filetype") in ("html", "quip", "canvas", "email") or file.get("mimetype") == "text/html"
            if response.content_type == "text/html" and not is_page:  # Slack's sign-in page
                raise DownloadError("Slack does not let me read it. The app needs the scope files:read.")

        headers = {"Authorization": f"Bearer {self._web.token}"}
        return await downloads.download(
            url, max_bytes, trusted=self._trusted, size=file.get("size"), headers=headers, check=check
        )


def _thread(message: Json) -> str | None:
    """A message that has replies names itself as its thread."""
    return thread if (thread := message.get("thread_ts")) != message.get("ts") else None


def _is_shared(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _mentioned(message: Json) -> list[str]:
    parts = (message, *(message.get("attachments") or ()))
    return [id for part in parts for id in re.findall(r"<@(\w+)>", part.get("text") or "")]
