"""Telegram's Bot API, by long polling."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import aiohttp

from scrubjay.domain.errors import Malformed
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json
from scrubjay.gateway.channels import adapter
from scrubjay.gateway.channels.adapter import Account, Inbound, Receive, SendError
from scrubjay.gateway.channels.adapters.markup import telegram_html

log = logging.getLogger(__name__)

POLL_SECONDS = 25
_MEDIA = ("photo", "document", "voice", "audio", "video", "video_note", "sticker", "location", "contact", "poll")


class Telegram:
    def __init__(self, account: Account) -> None:
        self._url = f"{(account.base_url or 'https://api.telegram.org').rstrip('/')}/bot{account.token}/"
        timeout = aiohttp.ClientTimeout(total=POLL_SECONDS + 15, connect=10)
        self._http = aiohttp.ClientSession(timeout=timeout, proxy=proxy_for(self._url, os.environ))

    async def _call(self, method: str, **fields: object) -> Any:
        body = {key: value for key, value in fields.items() if value is not None}
        try:
            async with self._http.post(self._url + method, json=body, allow_redirects=False) as response:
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
        status = answer.get("error_code", status)
        wait = adapter.parse_retry_after((answer.get("parameters") or {}).get("retry_after"))
        raise SendError(adapter.failure_for(status), f"Telegram answered {status}: {answer.get('description')}", wait)

    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        me = await self._call("getMe")
        offset, wait = None, 0  # the first poll returns at once, and so shows whether polling works
        while True:
            # Asking for an offset confirms every update before it.
            updates = await self._call("getUpdates", offset=offset, timeout=wait, allowed_updates=["message"])
            connected(f"@{me['username']}")
            for update in updates:
                try:
                    message = _read(update, me)
                except (KeyError, TypeError, AttributeError):
                    message = None
                    log.warning("Telegram update %s has an unknown shape and is left out.", update["update_id"])
                if message:
                    await receive(message)
                offset = update["update_id"] + 1
            wait = POLL_SECONDS

    async def send(self, chat_id: str, thread: str | None, text: str, key: str) -> None:
        fields = {**_address(chat_id, thread), "link_preview_options": {"is_disabled": True}}
        if (marked := telegram_html(text)) != text:
            try:
                await self._call("sendMessage", text=marked, parse_mode="HTML", **fields)
                return
            except SendError as error:
                if "can't parse entities" not in str(error):
                    raise
        await self._call("sendMessage", text=text, **fields)

    def typing(self, message: Inbound) -> AbstractAsyncContextManager[None]:
        address = _address(message.chat_id, message.thread)
        return adapter.repeating(lambda: self._call("sendChatAction", action="typing", **address), every=4)

    async def close(self) -> None:
        await self._http.close()


def _address(chat_id: str, thread: str | None) -> Json:
    def number(text: str | None) -> int | str | None:
        return int(text) if text and re.fullmatch(r"-?[0-9]{1,19}", text) else text

    return {"chat_id": number(chat_id), "message_thread_id": number(thread)}


def _read(update: Json, me: Json) -> Inbound | None:
    message = update.get("message")
    if not message or "from" not in message or message["from"].get("is_bot"):
        return None
    sender, chat = message["from"], message["chat"]
    name = rf"@{re.escape(me['username'])}\b"
    text = message.get("text") or message.get("caption") or ""
    attachments = tuple(kind for kind in _MEDIA if kind in message)
    if not text and not attachments:
        return None
    replied = message.get("reply_to_message", {})
    # In a forum every message counts as a reply to the one that opened its topic.
    answers_bot = replied.get("from", {}).get("id") == me["id"] and "forum_topic_created" not in replied
    return Inbound(
        id=f"{me['id']}:{update['update_id']}",
        chat_id=str(chat["id"]),
        thread=str(message["message_thread_id"]) if message.get("is_topic_message") else None,
        kind="direct" if chat["type"] == "private" else "group",
        sender_id=str(sender["id"]),
        sender_name=" ".join(filter(None, (sender.get("first_name"), sender.get("last_name")))),
        text=re.sub(rf"^(/\w+)?{name}[,:]?", r"\1", text, flags=re.IGNORECASE).strip() or text,
        attachments=attachments,
        mentioned=answers_bot or re.search(rf"(^/\w+|(?<!\w)){name}", text, re.IGNORECASE) is not None,
    )
