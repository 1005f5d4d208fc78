"""Turns per second on PostgreSQL with one node and with two, and what a turn costs the database.

    python -m benchmarks.cluster [--seconds 15] [--agents 32] [--turns-each 20] [--nodes 1 2] [--takeover] [--one-agent]

It starts its own PostgreSQL (with fsync on), nodes and a model that answers at once, all on this machine, so they
compete for its cores. Each of `--agents` clients sends plain turns one after another, to the nodes in rotation, and
moves to a new conversation after `--turns-each`. Processor times come from /proc, so this needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp

from benchmarks.processes import cpu_seconds
from tests.support import scripted_model
from tests.support.postgres import Postgres
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

WARM_UP_SECONDS = 3


class Load:
    def __init__(self, session, urls, turns_each):
        self._session, self._urls, self._turns_each = session, itertools.cycle(urls), turns_each
        self.latencies, self.stopped = [], False

    async def post(self, path, body, **query):
        async with self._session.post(next(self._urls) + path, json=body, params=query) as response:
            if response.status != 200:
                raise RuntimeError(f"{path}: {response.status} {await response.text()}")
            return await response.json()

    async def new_agent(self):
        blocks = [{"label": "human", "value": "Name: Ada."}, {"label": "persona", "value": "I am helpful."}]
        return await self.post("/v1/agents/", {"model": MODEL, "memory_blocks": blocks})

    async def talk(self, agent):
        for number in itertools.takewhile(lambda _: not self.stopped, itertools.count()):
            if number % self._turns_each == 0:
                conversation = await self.post("/v1/conversations/", {}, agent_id=agent["id"])
            started, body = time.perf_counter(), {"input": f"This is message {number}.", "streaming": False}
            reply = await self.post(f"/v1/conversations/{conversation['id']}/messages", body)
            assert reply["messages"][-1]["content"] == f"echo: {body['input']}", reply
            self.latencies.append(time.perf_counter() - started)


async def measure(database, nodes, seconds, agents, turns_each, one_agent):
    def counters():
        query = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
        wal, size = map(int, database.sql(query, nodes[0].db).split("|"))
        node_cpu = sum(cpu_seconds(node.process.pid) for node in nodes)
        return time.perf_counter(), len(load.latencies), cpu_seconds(database.process.pid), node_cpu, wal, size

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.TaskGroup() as group:
        load = Load(session, [node.url for node in nodes], turns_each)
        common = one_agent and await load.new_agent()
        for _ in range(agents):
            group.create_task(load.talk(common or await load.new_agent()))
        await asyncio.sleep(WARM_UP_SECONDS)
        before = await asyncio.to_thread(counters)
        await asyncio.sleep(seconds)
        after = await asyncio.to_thread(counters)
        load.stopped = True
    elapsed, turns, database_cpu, node_cpu, wal, size = (b - a for a, b in zip(before, after, strict=True))
    percentiles = statistics.quantiles(load.latencies[before[1] : after[1]], n=100)
    return {
        "nodes": len(nodes),
        "turns_per_second": round(turns / elapsed, 1),
        "median_ms": round(percentiles[49] * 1000, 1),
        "p99_ms": round(percentiles[98] * 1000, 1),
        "database_cpu_ms_per_turn": round(database_cpu / turns * 1000, 2),
        "node_cpu_ms_per_turn": round(node_cpu / turns * 1000, 2),
        "wal_kib_per_turn": round(wal / turns / 1024, 1),
        "stored_kib_per_turn": round(size / turns / 1024, 1),
    }


def takeover_seconds(database, nodes):
    """From the kill of a node until another has taken its run, with the default lease."""
    agent = nodes[0].client.agents.create(model=MODEL).id
    nodes[0].client.agents.messages.create_async(agent, input="SLEEP 60\nSAY late")
    holder = database.sql("SELECT node FROM queue", nodes[0].db)
    killed = time.perf_counter()
    nodes[0].kill()
    wait_for(lambda: database.sql("SELECT node FROM queue", nodes[0].db) != holder)
    return round(time.perf_counter() - killed, 1)


def start_model(cleanup):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-P", scripted_model.__file__, "--port", str(port)]
    cleanup.callback(cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)).kill)

    def listening():
        with socket.socket() as attempt:
            return attempt.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listening)
    return f"http://127.0.0.1:{port}/v1"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--agents", type=int, default=32)
    parser.add_argument("--turns-each", type=int, default=20)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--takeover", action="store_true", help="also time the takeover of a killed node's run")
    parser.add_argument("--one-agent", action="store_true", help="all clients talk to the same agent")
    options = parser.parse_args()
    for count in options.nodes:
        with ExitStack() as cleanup:
            database, model = cleanup.enter_context(Postgres(durable=True)), start_model(cleanup)
            folder, url = Path(cleanup.enter_context(tempfile.TemporaryDirectory())), database.new_database()
            nodes = [cleanup.enter_context(Server(folder / str(n), model, db=url)) for n in range(count)]
            shape = options.seconds, options.agents, options.turns_each, options.one_agent
            figures = asyncio.run(measure(database, nodes, *shape))
            if options.takeover and count > 1:
                figures["takeover_seconds"] = takeover_seconds(database, nodes)
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
