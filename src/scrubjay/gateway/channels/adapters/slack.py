"""Slack, by Socket Mode."""

import asyncio
import html
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean_json
from scrubjay.gateway.channels import adapter
from scrubjay.gateway.channels.adapter import Account, Inbound, Receive, SendError
from scrubjay.gateway.channels.adapters.markup import slack_mrkdwn

# At DEBUG the library logs the socket's URL, which holds a ticket, and every message.
_library_log = logging.getLogger(f"{__name__}.library")
_library_log.setLevel(logging.WARNING)

CONNECT_SECONDS = 30
_RATE_LIMITS = ("ratelimited", "rate_limited")
_OUTAGES = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")


async def _call(request: Awaitable[Any]) -> Any:
    try:
        return await request
    except SlackApiError as error:
        response = error.response  # aiohttp's own, if the body was not JSON
        status = getattr(response, "status_code", None) or response.status
        data = getattr(response, "data", None)
        code = str(data.get("error", status) if isinstance(data, dict) else status)
        wait = adapter.parse_retry_after(response.headers.get("Retry-After"))
        kind = "limited" if code in _RATE_LIMITS else "failed" if code in _OUTAGES else adapter.failure_for(status)
        raise SendError(kind, f"Slack answered {code}.", wait) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise adapter.network_error("Slack", error) from None


class Slack:
    def __init__(self, account: Account) -> None:
        self._app_token = account.app_token
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30, connect=10))
        url = account.base_url or AsyncWebClient.BASE_URL
        # No retry handlers: the outbox retries, and remembers across a restart what it has sent.
        self._web = AsyncWebClient(account.token, url, session=self._http, retry_handlers=[], logger=_library_log)
        self._web.proxy = proxy_for(url, os.environ)  # the library's own choice ignores NO_PROXY

    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        me = await _call(self._web.auth_test())
        # The library would retry a refused app token for ever, without saying so.
        opened = await _call(self._web.apps_connections_open(app_token=self._app_token))
        requests: asyncio.Queue[SocketModeRequest] = asyncio.Queue()

        async def arrived(_client: object, request: SocketModeRequest) -> None:
            requests.put_nowait(request)  # each listener is a task of its own, so only a queue keeps the order

        client = SocketModeClient(self._app_token, logger=_library_log, web_client=self._web)
        try:
            client.wss_uri, client.proxy = opened["url"], proxy_for(opened["url"], os.environ)
            client.socket_mode_request_listeners.append(arrived)
            await _call(asyncio.wait_for(client.connect(), CONNECT_SECONDS))  # type: ignore[no-untyped-call]
            connected(f"@{me['user']}")
            while True:
                try:
                    async with asyncio.timeout(CONNECT_SECONDS):
                        request = await requests.get()
                except TimeoutError:
                    if await client.is_connected():
                        continue
                    raise SendError("unreachable", "The connection to Slack was lost.") from None
                if request.type == "events_api" and (message := _read(clean_json(request.payload), me["user_id"])):
                    await receive(message)
                await client.send_socket_mode_response({"envelope_id": request.envelope_id})
        finally:
            await client.close()  # type: ignore[no-untyped-call]

    async def send(self, chat_id: str, thread: str | None, text: str, key: str) -> None:
        plain: Json = {"link_names": False, "unfurl_links": False, "unfurl_media": False}
        await _call(self._web.chat_postMessage(channel=chat_id, thread_ts=thread, text=slack_mrkdwn(text), **plain))

    @asynccontextmanager
    async def typing(self, message: Inbound) -> AsyncIterator[None]:
        """The Web API has no typing indicator for ordinary bots, so a reaction stands in for one."""
        reaction = {"channel": message.chat_id, "timestamp": message.id.rpartition(":")[2], "name": "eyes"}
        with suppress(SendError):
            await _call(self._web.reactions_add(**reaction))
        yield
        with suppress(SendError):
            await _call(self._web.reactions_remove(**reaction))

    async def close(self) -> None:
        await self._http.close()


def _read(payload: Json, bot_id: str) -> Inbound | None:
    event = payload.get("event") or {}
    if (
        event.get("type") not in ("message", "app_mention")
        or event.get("subtype") not in (None, "file_share", "thread_broadcast")
        or event.get("bot_id")
        or event.get("user") in (None, bot_id)
        or not (event.get("channel") and event.get("ts"))
    ):
        return None
    text, name = event.get("text") or "", rf"<@{re.escape(bot_id)}(\|[^>]*)?>"
    profile = event.get("user_profile") or {}
    return Inbound(
        id=f"{event['channel']}:{event['ts']}",  # a mention arrives as two events, with different event ids
        chat_id=event["channel"],
        thread=event.get("thread_ts"),
        kind="direct" if event.get("channel_type") == "im" or event["channel"].startswith("D") else "channel",
        sender_id=event["user"],
        sender_name=profile.get("real_name") or "",
        text=html.unescape(re.sub(rf"^\s*{name}[,:]?", "", text).strip() or text),
        attachments=tuple(file.get("name") or "file" for file in event.get("files") or ()),
        mentioned=re.search(name, text) is not None or event.get("parent_user_id") == bot_id,
        team_id=payload.get("team_id"),
    )
