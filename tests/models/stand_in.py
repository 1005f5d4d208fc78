"""A provider that gives the replies it is told to, byte for byte, and keeps what it was sent."""

import asyncio
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace

from aiohttp import web

from scrubjay.domain.messages import new_message
from scrubjay.domain.prompts import ModelSettings, Prompt, ToolSpec
from scrubjay.models.providers import Provider

WEATHER = ToolSpec("weather", "The weather.", {"type": "object", "properties": {"city": {"type": "string"}}})


class StandIn:
    def __init__(self):
        self.root = ""
        self.requests = []
        self.pages = {}  # by path; anything else that is posted gets the model's next reply
        self._replies = defaultdict(deque)

    def provider(self, **config):
        return Provider(base_url=f"{self.root}/v1", **config)

    def script(self, *replies, model="m"):
        """The last reply is repeated."""
        self._replies[model] = deque(replies)

    @property
    def bodies(self):
        return [request.body for request in self.requests if request.body]

    async def handle(self, request):
        raw = await request.read()
        body = json.loads(raw) if raw and "form" not in request.content_type else None
        peer = request.transport.get_extra_info("peername")
        self.requests.append(SimpleNamespace(path=request.path, headers=request.headers, raw=raw, body=body, peer=peer))
        if request.path in self.pages or not body or request.path.startswith("/api/"):
            reply = self.pages.get(request.path, fail(404, "No such page."))
        else:
            replies = self._replies[body["model"]]
            reply = replies.popleft() if len(replies) > 1 else replies[0]
        return await reply(request) if callable(reply) else web.json_response(reply)


def fail(status, message="Failed.", headers=None, **error):
    async def reply(_):
        return web.json_response({"error": {"message": message, **error}}, status=status, headers=headers)

    return reply


def stream(*events, done=True):
    async def reply(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in (*events, b"data: [DONE]\n\n" if done else b""):
            await response.write(event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n".encode())
        return response

    return reply


async def hang(_):
    await asyncio.Event().wait()


def say(text=None, finish="stop", usage=None, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    return {"choices": [choice], "usage": usage}


def chunk(text=None, finish=None, **delta):
    return {"choices": [{"index": 0, "finish_reason": finish, "delta": {"content": text, **delta}}]}


def call(name=None, arguments=None, **fields):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def listing(*models):
    return {"data": [{"id": model} if isinstance(model, str) else model for model in models]}


def ask(*messages, tools=(), require_tool=False, **settings):
    messages = [new_message("user", m) if isinstance(m, str) else m for m in messages or ["Hi"]]
    return Prompt("Be brief.", messages, tools, require_tool, ModelSettings(**settings))


@cache
def _adapter(shape):
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def _drained(value):
    if isinstance(value, dict):
        return {key: _drained(inner) for key, inner in value.items()}
    return [_drained(inner) for inner in value] if isinstance(value, list | Iterator) else value


def assert_fits(shape, body):
    """The body is of the type that the provider's own SDK declares, and has no key that the type lacks."""
    assert _drained(_adapter(shape).validate_python(body)) == body
