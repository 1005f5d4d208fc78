"""How long a token takes from the model to a client, on the run's own node and on another.

    python -m benchmarks.relay [--tokens 300]

It starts its own PostgreSQL and two nodes. The model sends 50 tokens a second, and each is the time of its sending.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
from aiohttp import test_utils, web

from tests.support.postgres import Postgres
from tests.support.server import MODEL, Server


def model_app(tokens, followed):
    def chunk(delta, finish_reason=None):
        return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish_reason}]})}\n\n"

    async def models(request):
        return web.json_response({"data": [{"id": MODEL.partition("/")[2]}]})

    async def complete(request):
        await (response := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
        await followed.wait()
        for _ in range(tokens):
            await asyncio.sleep(0.02)
            await response.write(chunk({"content": f"{time.monotonic():.4f} "}).encode())
        await response.write(f"{chunk({}, 'stop')}data: [DONE]\n\n".encode())
        return response

    app = web.Application()
    app.add_routes([web.get("/v1/models", models), web.post("/v1/chat/completions", complete)])
    return app


async def delays(response):
    found = []
    async for line in response.content:
        if line.startswith(b"data: {") and (event := json.loads(line[6:]))["message_type"] == "assistant_message":
            found += [(time.monotonic() - float(sent)) * 1000 for sent in event["content"].split()]
    percentiles = statistics.quantiles(found, n=100, method="inclusive")
    return {"tokens": len(found), "median_ms": round(percentiles[49], 1), "p99_ms": round(percentiles[98], 1)}


async def measure(tokens):
    followed = asyncio.Event()
    async with test_utils.TestServer(model_app(tokens, followed)) as model, aiohttp.ClientSession() as session:
        with ExitStack() as cleanup:
            url = cleanup.enter_context(Postgres(durable=True)).new_database()
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            nodes = [Server(folder / name, str(model.make_url("/v1")), db=url) for name in ("own", "other")]
            own, other = [(await asyncio.to_thread(cleanup.enter_context, node)).url for node in nodes]
            agent = await (await session.post(f"{own}/v1/agents/", json={"model": MODEL})).json()
            body = {"input": "Count.", "streaming": True, "stream_tokens": True}
            here = await session.post(f"{own}/v1/agents/{agent['id']}/messages", json=body)
            [run] = await (await session.get(f"{other}/v1/runs/")).json()
            there = await session.post(f"{other}/v1/runs/{run['id']}/stream", json={})
            followed.set()
            return dict(zip(("own_node", "other_node"), await asyncio.gather(delays(here), delays(there)), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, default=300)
    print(json.dumps(asyncio.run(measure(parser.parse_args().tokens))))
