"""An HTTP client for one keep-alive connection. A general one would cost as much as the server that it measures."""

import asyncio
import time
from urllib.parse import urlsplit

import httptools
import msgspec

from tests.support.server import MODEL

BLOCKS = [{"label": "human", "value": "Name: Ada."}, {"label": "persona", "value": "Brief and kind."}]
TIMEOUT_SECONDS = 120


class Failed(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Failed(str(problem)[:400])


class _Connection(asyncio.Protocol):
    answer = answered_at = first_token_at = None

    def connection_made(self, transport):
        self.transport, self._parser = transport, httptools.HttpResponseParser(self)

    def ask(self, request):
        self._pieces, self.first_token_at, self.answer = [], None, asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self.answer

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_headers_complete(self):
        self.answered_at = time.perf_counter()

    def on_body(self, piece):
        self._pieces.append(piece)
        if not self.first_token_at and b'"assistant_message"' in piece:
            self.first_token_at = time.perf_counter()

    def on_message_complete(self):
        if not self.answer.done():
            self.answer.set_result((self._parser.get_status_code(), b"".join(self._pieces)))

    def connection_lost(self, error):
        if self.answer and not self.answer.done():
            self.answer.set_exception(Failed(f"The connection was lost or timed out: {error!r}"))


class Client:
    """Every reply is checked, so a fast wrong answer can't score."""

    def __init__(self, url):
        self._address, self._connection = urlsplit(url), None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self._connection:
            self._connection.transport.close()

    @property
    def answered_at(self):
        """When the last reply began. Until then a request may only have been waiting in the kernel."""
        return self._connection.answered_at

    async def fetch(self, method, path, body=None):
        return await self.send(method, path, b"" if body is None else msgspec.json.encode(body), "application/json")

    async def send(self, method, path, payload, media_type):
        address, loop = self._address, asyncio.get_running_loop()
        if self._connection is None or self._connection.transport.is_closing():
            _, self._connection = await loop.create_connection(_Connection, address.hostname, address.port)
        head = (
            f"{method} {path} HTTP/1.1\r\nhost: {address.netloc}\r\n"
            "user-agent: benchmark/1\r\n"  # with none, the peer lists agents without their blocks and tools
            f"content-type: {media_type}\r\ncontent-length: {len(payload)}\r\n\r\n"
        )
        patience = loop.call_later(TIMEOUT_SECONDS, self._connection.transport.abort)
        try:
            status, reply = await self._connection.ask(head.encode() + payload)
        finally:
            patience.cancel()
        if status >= 300:
            raise Failed(f"{method} {path}: {status} {reply[:300]!r}")
        return reply

    async def call(self, method, path, body=None):
        return msgspec.json.decode(await self.fetch(method, path, body) or b"null")

    async def new_agent(self, **fields):
        return (await self.call("POST", "/v1/agents/", {"model": MODEL, "memory_blocks": BLOCKS, **fields}))["id"]

    async def turn(self, agent, text, expected):
        body = {"messages": [{"role": "user", "content": text}]}
        reply = await self.call("POST", f"/v1/agents/{agent}/messages", body)
        messages = reply["messages"]
        require(all(message.get("status") != "error" for message in messages), messages)
        require(messages and str(messages[-1].get("content")).startswith(expected), messages)
        return reply

    async def stream(self, agent, text, expected):
        """Reads a streamed turn to its end, and returns the seconds until its first token."""
        started, body = time.perf_counter(), {"messages": [{"role": "user", "content": text}], "stream_tokens": True}
        lines = (await self.fetch("POST", f"/v1/agents/{agent}/messages/stream", body)).splitlines()
        events = [msgspec.json.decode(line[6:]) for line in lines if line.startswith(b"data: {")]
        said = "".join(event["content"] for event in events if event.get("message_type") == "assistant_message")
        require(said == expected and b"data: [DONE]" in lines, lines)
        return self._connection.first_token_at - started
