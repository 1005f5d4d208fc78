"""Slack, by Socket Mode."""

import asyncio
import html
import json
import logging
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import aiohttp
from msgspec.structs import replace
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from scrubjay.domain.deliveries import Button
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean_json
from scrubjay.gateway.channels.adapter import Account, Inbound, OutboundFile, Press, Receive, SendError
from scrubjay.gateway.channels.adapters.slack_api import call
from scrubjay.gateway.channels.adapters.slack_messages import Reader
from scrubjay.gateway.channels.command_list import COMMANDS
from scrubjay.gateway.channels.intake import open_intake
from scrubjay.gateway.channels.markup.lines import to_plain
from scrubjay.gateway.channels.markup.slack import to_rich_text
from scrubjay.gateway.channels.markup.tree import Node
from scrubjay.gateway.channels.splitting import within
from scrubjay.gateway.platforms import PLATFORMS

log = logging.getLogger(__name__)
# At DEBUG the library logs the socket's URL, which holds a ticket, and every message.
_library_log = logging.getLogger(f"{__name__}.library")
_library_log.setLevel(logging.WARNING)

CONNECT_SECONDS = 30
MAX_BLOCKS_JSON = 12_000  # Slack refuses blocks of about 13,000 characters
_LITERAL: Json = {"link_names": False, "parse": "none"}


class Slack:
    def __init__(self, account: Account) -> None:
        self._app_token, self._base_url = account.app_token, account.base_url
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30, connect=10))
        url = account.base_url or AsyncWebClient.BASE_URL
        # No retry handlers: the outbox retries, and remembers across a restart what it has sent.
        self._web = AsyncWebClient(account.token, url, session=self._http, retry_handlers=[], logger=_library_log)
        self._web.proxy = proxy_for(url, os.environ)  # the library's own choice ignores NO_PROXY

    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        me = await call(self._web.auth_test())
        reader = Reader(self._web, me, self._base_url)
        # The library would retry a refused app token for ever, without saying so.
        opened = await call(self._web.apps_connections_open(app_token=self._app_token))
        requests: asyncio.Queue[SocketModeRequest] = asyncio.Queue()

        async def arrived(_client: object, request: SocketModeRequest) -> None:
            requests.put_nowait(request)  # each listener is a task of its own, so only a queue keeps the order
            if request.type != "events_api":  # never sent again, and the person sees an error after 3 seconds
                await client.send_socket_mode_response({"envelope_id": request.envelope_id})

        async def acknowledge(request: SocketModeRequest) -> None:
            if request.type == "events_api":
                await client.send_socket_mode_response({"envelope_id": request.envelope_id})

        client = SocketModeClient(self._app_token, logger=_library_log, web_client=self._web)
        try:
            client.wss_uri, client.proxy = opened["url"], proxy_for(opened["url"], os.environ)
            client.socket_mode_request_listeners.append(arrived)
            await call(asyncio.wait_for(client.connect(), CONNECT_SECONDS))  # type: ignore[no-untyped-call]
            connected(f"@{me['user']}")
            async with open_intake(receive) as intake:
                while True:
                    request = await _next_request(client, requests)
                    if message := await self._read(reader, request):
                        await intake.put(message, partial(acknowledge, request))
                    else:
                        await acknowledge(request)
        finally:
            await client.close()  # type: ignore[no-untyped-call]

    async def _read(self, reader: Reader, request: SocketModeRequest) -> Inbound | None:
        payload = clean_json(request.payload)
        try:
            if request.type == "slash_commands":
                return await self._command(reader, payload)
            if request.type == "interactive" and payload.get("type") == "block_actions":
                return await self._press(reader, payload)
            return await reader.read(payload)
        except (KeyError, TypeError, AttributeError):
            log.warning("Slack's envelope %s has an unknown shape and is left out.", request.envelope_id)
            return None

    async def _command(self, reader: Reader, payload: Json) -> Inbound:
        """Slash commands belong to the whole workspace, so the app has just one: `/scrubjay status`."""
        chat_id, sender_id = payload["channel_id"], payload["user_id"]
        if chat_id.startswith("D"):  # it can be typed in a chat with somebody else, where the bot can't write
            chat_id = await self._conversation(sender_id)
        place = await reader.place(payload["trigger_id"], chat_id, sender_id, {}, payload.get("team_id"))
        text = html.unescape(payload.get("text") or "").strip() or "help"
        return replace(place, text=f"/{text}" if text.split()[0].lower() in COMMANDS else text, mentioned=True)

    async def _press(self, reader: Reader, payload: Json) -> Inbound:
        action, message, chat_id = payload["actions"][0], payload["message"], payload["channel"]["id"]
        id, team_id = f"{chat_id}:{action['action_ts']}", (payload.get("team") or {}).get("id")
        place = await reader.place(id, chat_id, payload["user"]["id"], message, team_id)
        remove = partial(self._remove_buttons, chat_id, message)
        press = Press(value=action["value"], message_id=message["ts"], remove_buttons=remove)
        return replace(place, message_id="", text=press.value, press=press, mentioned=True)

    async def _remove_buttons(self, chat_id: str, message: Json) -> None:
        blocks = [block for block in message.get("blocks", ()) if block.get("type") != "actions"]
        with suppress(SendError):
            text = message.get("text")
            await call(self._web.chat_update(channel=chat_id, ts=message["ts"], text=text, blocks=blocks, **_LITERAL))

    async def _conversation(self, chat_id: str) -> str:
        """Only a new text message can be addressed to a person's id."""
        if not chat_id.startswith(("U", "W")):
            return chat_id
        return str((await call(self._web.conversations_open(users=chat_id)))["channel"]["id"])

    def fits(self, text: Node, max_lines: int | None) -> bool:
        content = _content(text, ())
        short = within(content["text"], PLATFORMS["slack"].max_length, max_lines)
        return short and len(json.dumps(content["blocks"])) <= MAX_BLOCKS_JSON

    async def send(self, chat_id: str, thread: str | None, text: Node, key: str, buttons: Sequence[Button] = ()) -> str:
        fields: Json = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False, **_content(text, buttons)}
        return str((await call(self._web.chat_postMessage(channel=chat_id, thread_ts=thread, **fields)))["ts"])

    async def edit(
        self, chat_id: str, thread: str | None, message_id: str, text: Node, buttons: Sequence[Button] = ()
    ) -> None:
        channel = await self._conversation(chat_id)
        await call(self._web.chat_update(channel=channel, ts=message_id, **_content(text, buttons)))

    async def delete(self, chat_id: str, thread: str | None, message_id: str) -> None:
        await call(self._web.chat_delete(channel=await self._conversation(chat_id), ts=message_id))

    async def send_file(self, chat_id: str, thread: str | None, file: OutboundFile, key: str) -> None:
        channel = await self._conversation(chat_id)
        await call(self._web.files_upload_v2(channel=channel, thread_ts=thread, filename=file.name, file=file.data))

    @asynccontextmanager
    async def typing(self, message: Inbound) -> AsyncIterator[None]:
        """The Web API has no typing indicator for ordinary bots, so a reaction stands in for one."""
        reaction = {"channel": message.chat_id, "timestamp": message.message_id, "name": "eyes"}
        if message.message_id:
            with suppress(SendError):
                await call(self._web.reactions_add(**reaction))
        yield
        if message.message_id:
            with suppress(SendError):
                await call(self._web.reactions_remove(**reaction))

    async def close(self) -> None:
        await self._http.close()


def _content(text: Node, buttons: Sequence[Button]) -> Json:
    """`text` is for notifications. Every mention in it would be in angle brackets, so escaped it notifies nobody."""
    blocks = [to_rich_text(text)]
    if buttons:
        blocks.append({"type": "actions", "elements": [_button(*each) for each in enumerate(buttons)]})
    return {"text": html.escape(to_plain(text), quote=False), "blocks": blocks, **_LITERAL}


def _button(place: int, button: Button) -> Json:
    label, style = {"type": "plain_text", "text": button.label}, {"style": button.style} if button.style else {}
    return {"type": "button", "action_id": f"button-{place}", "text": label, "value": button.value, **style}


async def _next_request(client: SocketModeClient, requests: asyncio.Queue[SocketModeRequest]) -> SocketModeRequest:
    while True:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await requests.get()
        except TimeoutError:
            if not await client.is_connected():
                raise SendError("unreachable", "The connection to Slack was lost.") from None
