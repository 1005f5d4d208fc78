"""Requests to a homeserver."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean, to_json
from scrubjay.gateway.channels import adapter, downloads
from scrubjay.gateway.channels.adapter import DownloadError, OutboundFile, SendError

POLL_SECONDS = 25
_MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)


def text_at(table: object, *keys: str) -> str:
    """An event's content is whatever its sender wrote, so a value of the wrong type counts as absent."""
    found = table_at(table, *keys[:-1]).get(keys[-1])
    return clean(found) if isinstance(found, str) else ""


def table_at(table: object, *keys: str) -> Json:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def path(*segments: str, version: str = "v3") -> str:
    return f"client/{version}/" + "/".join(quote(segment, safe="") for segment in segments)


class Client:
    def __init__(self, base_url: str, token: str) -> None:
        self._base_url, self._headers = str(URL(base_url)).rstrip("/"), {"Authorization": f"Bearer {token}"}
        timeout = aiohttp.ClientTimeout(total=POLL_SECONDS + 60, connect=10)
        proxy = proxy_for(base_url, os.environ)
        self._http = aiohttp.ClientSession(timeout=timeout, headers=self._headers, proxy=proxy)
        self._user_id = ""

    async def user_id(self) -> str:
        self._user_id = self._user_id or (await self.call("GET", path("account", "whoami")))["user_id"]
        return self._user_id

    async def call(self, method: str, where: str, body: Json | None = None, query: Json | None = None) -> Any:
        data = None if body is None else to_json(body).encode()
        return await self._request(method, where, query or {}, data, "application/json")

    async def find(self, where: str) -> Any:
        """None if it doesn't exist, or the bot may not see it."""
        try:
            return await self.call("GET", where)
        except SendError as error:
            if error.status in (400, 403, 404):
                return None
            raise

    async def event(self, room_id: str, event_id: str) -> Json:
        return table_at(await self.find(path("rooms", room_id, "event", event_id))) if event_id[:1] == "$" else {}

    async def post(self, room_id: str, type: str, content: Json, transaction_id: str) -> str:
        """The homeserver answers a repeated `transaction_id` with the first event's id, and posts nothing."""
        return str((await self.call("PUT", path("rooms", room_id, "send", type, transaction_id), content))["event_id"])

    async def redact(self, room_id: str, event_id: str) -> None:
        await self.call("PUT", path("rooms", room_id, "redact", event_id, event_id), {})

    async def upload(self, file: OutboundFile) -> str:
        answer = await self._request("POST", "media/v3/upload", {"filename": file.name}, file.data, file.media_type)
        return str(answer["content_uri"])

    async def download(self, uri: str, size: int | None, max_bytes: int) -> bytes:
        if not (found := _MXC.fullmatch(uri)):
            raise DownloadError("It is encrypted, or not stored on a Matrix server.")
        return await downloads.download(
            f"{self._base_url}/_matrix/{path('media', 'download', *found.groups(), version='v1')}",
            max_bytes,
            trusted=downloads.own_hosts(self._base_url),
            size=size,
            headers=self._headers,
            onward=lambda url: url.scheme == "https",  # a homeserver may keep its media with a CDN
        )

    async def close(self) -> None:
        await self._http.close()

    async def _request(self, method: str, where: str, query: Json, data: bytes | None, media_type: str) -> Any:
        given = urlencode({key: value for key, value in query.items() if value is not None})
        url, headers = URL(f"{self._base_url}/_matrix/{where}?{given}", encoded=True), {"Content-Type": media_type}
        try:
            async with self._http.request(method, url, data=data, headers=headers, allow_redirects=False) as response:
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise adapter.network_error("Matrix", error) from None
        status, wait = response.status, adapter.parse_retry_after(response.headers.get("Retry-After"))
        try:
            answer = json.loads(raw)  # with no limit of ours on nesting, or one person's event could block all
        except ValueError:
            # A proxy answers for a homeserver that is down. A transaction id makes any repeat safe.
            kind = "unreachable" if status in (502, 503, 504) else adapter.failure_for(status)
            raise SendError(kind, f"Matrix answered {status}, and not in JSON. Check base_url.", wait) from None
        if status == 200:
            return answer
        if isinstance(milliseconds := table_at(answer).get("retry_after_ms"), int | float):  # finer than the header
            wait = adapter.parse_retry_after(milliseconds / 1000)
        cause = text_at(answer, "error") or text_at(answer, "errcode")
        raise SendError(adapter.failure_for(status), f"Matrix answered {status}: {cause[:300]}", wait, status)
