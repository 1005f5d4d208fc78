"""Telegram's Bot API, by long polling."""

import asyncio
import logging
import os
import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

import aiohttp
from msgspec.structs import replace

from scrubjay.domain.deliveries import Button
from scrubjay.domain.errors import Malformed
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json
from scrubjay.gateway.channels import adapter, downloads
from scrubjay.gateway.channels.adapter import (
    Account,
    DownloadError,
    FileTooLarge,
    Inbound,
    OutboundFile,
    Press,
    Receive,
    SendError,
)
from scrubjay.gateway.channels.adapters.telegram_messages import Reader
from scrubjay.gateway.channels.command_list import COMMANDS
from scrubjay.gateway.channels.intake import open_intake
from scrubjay.gateway.channels.markup.lines import to_plain
from scrubjay.gateway.channels.markup.telegram import to_entities
from scrubjay.gateway.channels.markup.tree import Node
from scrubjay.gateway.channels.splitting import within
from scrubjay.gateway.platforms import PLATFORMS

log = logging.getLogger(__name__)

POLL_SECONDS = 25
ALBUM_SECONDS = 0.7  # the wait for an album's next item, as each is an update of its own
BUSY_POLL_SECONDS = 0.5  # while an update is unconfirmed, Telegram answers every poll at once
MAX_ALBUM = 10
MAX_ENTITIES = 100  # Telegram ignores any more
MAX_DOWNLOAD = 20 * 2**20
MAX_PHOTO = 10 * 2**20
MAX_REMEMBERED = 2000
_UPDATES = ["message", "edited_message", "callback_query"]


class Telegram:
    def __init__(self, account: Account) -> None:
        self._base, self._token = (account.base_url or "https://api.telegram.org").rstrip("/"), account.token
        timeout = aiohttp.ClientTimeout(total=POLL_SECONDS + 15, connect=10)
        self._http = aiohttp.ClientSession(timeout=timeout, proxy=proxy_for(self._base, os.environ))
        self._contents: dict[tuple[str, str], int] = {}  # checksums of the latest messages, by chat and id

    async def _call(self, method: str, **fields: object) -> Any:
        body = {key: value for key, value in fields.items() if value is not None}
        uploads = any(isinstance(value, OutboundFile) for value in body.values())
        payload: Json = {"data": _form(body)} if uploads else {"json": body}
        try:
            url = f"{self._base}/bot{self._token}/{method}"
            async with self._http.post(url, allow_redirects=False, **payload) as response:
                status, raw = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise adapter.network_error("Telegram", error) from None
        try:
            answer = parse_json(raw)
        except Malformed:
            answer = None
        if not isinstance(answer, dict):
            raise SendError(adapter.failure_for(status), f"Telegram answered {status}, and not in JSON.")
        if answer.get("ok"):
            return answer.get("result")
        status, more = answer.get("error_code", status), answer.get("parameters") or {}
        raise SendError(
            adapter.failure_for(status),
            f"Telegram answered {status}: {answer.get('description')}",
            adapter.parse_retry_after(more.get("retry_after")),
            moved_to=str(more["migrate_to_chat_id"]) if "migrate_to_chat_id" in more else None,
        )

    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        me = await self._call("getMe")
        await self._register_commands()
        reader = Reader(me, self._download)
        offset: int | None = None
        wait = 0  # the first poll returns at once, and so shows whether polling works
        taken: set[int] = set()  # the updates that Telegram will send again, as the offset is not past them

        async def confirm(update_id: int) -> None:
            nonlocal offset
            offset = update_id + 1

        async with open_intake(partial(self._hand_over, receive)) as intake:
            while True:
                taken = {id for id in taken if offset is None or id >= offset}
                updates = await self._poll(offset, wait, taken)
                connected(f"@{me['username']}")
                for group in _albums(updates):
                    if message := self._read_if_known(reader, group):
                        await intake.put(message)
                    if query := group[0].get("callback_query"):  # the button spins until it is answered
                        await self._try("answerCallbackQuery", callback_query_id=query.get("id"))
                taken.update(update["update_id"] for update in updates)
                if updates:
                    await intake.checkpoint(partial(confirm, updates[-1]["update_id"]))
                await intake.settle(BUSY_POLL_SECONDS)
                wait = POLL_SECONDS

    async def _hand_over(self, receive: Receive, message: Inbound) -> None:
        if not self._is_unchanged(message):
            await receive(message)
            self._remember(message)

    async def _register_commands(self) -> None:
        commands = [{"command": name, "description": each.description} for name, each in COMMANDS.items()]
        await self._try("setMyCommands", commands=commands)

    async def _try(self, method: str, **fields: object) -> None:
        try:
            await self._call(method, **fields)
        except SendError as error:
            log.info("%s failed. %s", method, error)

    async def _poll(self, offset: int | None, wait: int, taken: set[int]) -> list[Json]:
        """Asking for an offset confirms every update before it."""

        async def poll(timeout: int) -> list[Json]:
            sent = await self._call("getUpdates", offset=offset, allowed_updates=_UPDATES, timeout=timeout)
            return [update for update in sent if update["update_id"] not in taken]

        updates, items = await poll(wait), 0
        for _ in range(MAX_ALBUM):
            if (found := sum(_album_of(update) is not None for update in updates)) == items:
                break
            await asyncio.sleep(ALBUM_SECONDS)
            updates, items = await poll(0), found
        return updates

    def _read_if_known(self, reader: Reader, updates: list[Json]) -> Inbound | None:
        try:
            return self._read(reader, updates)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            log.warning("Telegram update %s has an unknown shape and is left out.", updates[0]["update_id"])
            return None

    def _read(self, reader: Reader, updates: list[Json]) -> Inbound | None:
        id = str((update := updates[0])["update_id"])
        if query := update.get("callback_query"):
            place, value = reader.place(id, query["message"], query["from"]), query["data"]
            remove = partial(self._try, "editMessageReplyMarkup", **_message(place.chat_id, place.message_id))
            press = Press(value=value, message_id=place.message_id, remove_buttons=remove)
            return replace(place, text=value, press=press, mentioned=True)
        if edited := update.get("edited_message"):
            # A live location is edited every few seconds.
            message = reader.read(id, [edited]) if "edit_date" in edited and "location" not in edited else None
            return message and replace(message, edits=message.message_id)
        if not (first := update.get("message")):
            return None
        if "migrate_to_chat_id" in first or "migrate_from_chat_id" in first:
            old, new = (str(first.get(f"migrate_{end}_chat_id", first["chat"]["id"])) for end in ("from", "to"))
            return Inbound(id=f"moved:{old}", chat_id=old, kind="group", sender_id="", text="", moved_to=new)
        return reader.read(id, [each["message"] for each in updates])

    def _is_unchanged(self, message: Inbound) -> bool:
        """Telegram also reports an edit when something else changes, such as a message's reactions."""
        return bool(message.edits) and self._contents.get((message.chat_id, message.message_id)) == _checksum(message)

    def _remember(self, message: Inbound) -> None:
        self._contents[message.chat_id, message.message_id] = _checksum(message)
        if len(self._contents) > MAX_REMEMBERED:
            del self._contents[next(iter(self._contents))]

    async def _download(self, file_id: str, size: int | None, max_bytes: int) -> bytes:
        if (size or 0) > max_bytes:
            raise FileTooLarge(max_bytes)
        try:
            path = (await self._call("getFile", file_id=file_id)).get("file_path")
        except SendError as error:
            raise FileTooLarge(MAX_DOWNLOAD) if "too big" in str(error) else DownloadError(str(error)) from None
        url = f"{self._base}/file/bot{self._token}/{path}"
        return await downloads.download(url, max_bytes, trusted=downloads.own_hosts(self._base))

    def fits(self, text: Node, max_lines: int | None) -> bool:
        shown, entities = to_entities(text)
        return len(entities) <= MAX_ENTITIES and within(shown, PLATFORMS["telegram"].max_length, max_lines)

    async def _write(self, method: str, text: Node, buttons: Sequence[Button], **fields: object) -> Any:
        keys = [{"text": button.label, "callback_data": button.value} for button in buttons]
        keyboard = {"inline_keyboard": [keys]} if keys else None
        write = partial(self._call, method, link_preview_options={"is_disabled": True}, reply_markup=keyboard, **fields)
        shown, entities = to_entities(text)
        try:
            return await write(text=shown, entities=entities or None)
        except SendError as error:  # it refuses a whole message for one link that it takes for invalid
            if error.kind != "refused" or not entities or not re.search("entit|url", str(error), re.IGNORECASE):
                raise
        plain = to_plain(text)
        return await write(text=plain if within(plain, PLATFORMS["telegram"].max_length, None) else shown)

    async def send(self, chat_id: str, thread: str | None, text: Node, key: str, buttons: Sequence[Button] = ()) -> str:
        return str((await self._write("sendMessage", text, buttons, **_address(chat_id, thread)))["message_id"])

    async def edit(
        self, chat_id: str, thread: str | None, message_id: str, text: Node, buttons: Sequence[Button] = ()
    ) -> None:
        try:
            await self._write("editMessageText", text, buttons, **_message(chat_id, message_id))
        except SendError as error:
            if "message is not modified" not in str(error):
                raise

    async def delete(self, chat_id: str, thread: str | None, message_id: str) -> None:
        await self._call("deleteMessage", **_message(chat_id, message_id))

    async def send_file(self, chat_id: str, thread: str | None, file: OutboundFile, key: str) -> None:
        if file.media_type in ("image/jpeg", "image/png", "image/webp") and len(file.data) <= MAX_PHOTO:
            try:
                await self._call("sendPhoto", photo=file, **_address(chat_id, thread))
                return
            except SendError as error:  # such as a picture that is too long and narrow for a photo
                if error.kind != "refused" or error.moved_to:
                    raise
        await self._call("sendDocument", document=file, **_address(chat_id, thread))

    def typing(self, message: Inbound) -> AbstractAsyncContextManager[None]:
        address = _address(message.chat_id, message.thread)
        return adapter.repeating(lambda: self._call("sendChatAction", action="typing", **address), every=4)

    async def close(self) -> None:
        await self._http.close()


def _number(text: str | None) -> int | str | None:
    return int(text) if text and re.fullmatch(r"-?[0-9]{1,19}", text) else text


def _address(chat_id: str, thread: str | None) -> Json:
    return {"chat_id": _number(chat_id), "message_thread_id": _number(thread)}


def _message(chat_id: str, message_id: str) -> Json:
    return {"chat_id": _number(chat_id), "message_id": _number(message_id)}


def _form(fields: Json) -> aiohttp.FormData:
    form = aiohttp.FormData(quote_fields=False)  # or a name's spaces and accents would arrive percent-encoded
    for name, value in fields.items():
        if isinstance(value, OutboundFile):
            form.add_field(name, value.data, filename=value.name, content_type=value.media_type or None)
        else:
            form.add_field(name, str(value))
    return form


def _checksum(message: Inbound) -> int:
    files = [(file.name, file.size) for file in message.files]
    return zlib.crc32(repr((message.text, message.notes, files)).encode())


def _album_of(update: Json) -> tuple[int, str] | None:
    with suppress(KeyError, TypeError):
        return update["message"]["chat"]["id"], update["message"]["media_group_id"]
    return None


def _albums(updates: list[Json]) -> list[list[Json]]:
    groups: dict[object, list[Json]] = {}
    for place, update in enumerate(updates):
        groups.setdefault(_album_of(update) or place, []).append(update)
    return list(groups.values())
