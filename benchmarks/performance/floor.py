"""The least that a durable server on Scrubjay's HTTP stack can do: commit, ask the model, commit, answer.

    python -m benchmarks.performance.floor PORT MODEL_URL FILE

It has no agents and no history, and checks nothing. Commits run on the event loop, one each, which is the quickest way
for a single client but not for many.
"""

import sys
from contextlib import asynccontextmanager

import aiohttp
import apsw
import uvicorn
from msgspec.json import decode, encode
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route


def create_app(model_url, file):
    db = apsw.Connection(file)
    db.execute("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE messages (text TEXT)").fetchall()

    def commit(text):
        db.execute("INSERT INTO messages VALUES (?)", (text,))

    def said(text):
        return {"message_type": "assistant_message", "content": text}

    async def forward(request, stream):
        messages = decode(await request.body())["messages"]
        commit(messages[-1]["content"])
        body = encode({"model": "gpt-4o-mini", "messages": messages, "stream": stream})
        return request.state.session.post(f"{model_url}/chat/completions", data=body)

    async def send(request):
        async with await forward(request, False) as answer:
            text = decode(await answer.read())["choices"][0]["message"]["content"]
        commit(text)
        return Response(encode({"messages": [said(text)]}), media_type="application/json")

    async def relay(call):
        text = ""
        async with call as answer:
            async for line in answer.content:
                if line.startswith(b"data: {") and (piece := decode(line[6:])["choices"][0]["delta"].get("content")):
                    text += piece
                    yield b"data: %b\n\n" % encode(said(piece))
        commit(text)
        yield b"data: [DONE]\n\n"

    async def stream(request):
        return StreamingResponse(relay(await forward(request, True)), media_type="text/event-stream")

    async def any_agent(request):
        return Response(b'{"id": "any"}', media_type="application/json")

    @asynccontextmanager
    async def lifespan(app):
        headers = {"content-type": "application/json"}
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
            yield {"session": session}

    handlers = {"any/messages": send, "any/messages/stream": stream, "": any_agent}
    routes = [Route(f"/v1/agents/{path}", handler, methods=["POST"]) for path, handler in handlers.items()]
    return Starlette(routes=[*routes, Route("/v1/health/", any_agent)], lifespan=lifespan)


if __name__ == "__main__":
    lean = {"log_level": "warning", "access_log": False, "proxy_headers": False, "server_header": False}
    uvicorn.run(create_app(*sys.argv[2:]), port=int(sys.argv[1]), backlog=4096, timeout_keep_alive=75, **lean)
