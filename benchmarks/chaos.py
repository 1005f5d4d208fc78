"""Kills and pauses nodes and crashes PostgreSQL or fails it over under load, then checks every conversation.

    python -m benchmarks.chaos [--turns 10000] [--nodes 3] [--faults 60] [--seed 1] [--no-standby]

It starts its own PostgreSQL, nodes and model, all on loopback. Each conversation has one sender, which numbers its
messages and repeats each, with the same otid and on any node, until one accepts it. The seed fixes the messages and the
faults; where in a turn a fault lands is up to the machine. A tenth of the turns are by users of one shared agent, each
with a file and a fact.

In a failover the primary crashes for good, its synchronous standby is promoted, and a new standby takes the old
primary's port. The nodes' URL names both ports.
"""

import argparse
import asyncio
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks import people
from tests.support.postgres import Postgres
from tests.support.server import MODEL, Server

FAULTS = ["kill", "pause", "crash_database", "terminate"]
VISITORS, TURNS_PER_USER = 4, 25  # users who send at once, and how much each sends
KINDS = ["plain"] * 6 + ["memory"] * 2 + ["outside"] * 2
TOOL = '''
def charge(ticket: str) -> str:
    """Has an effect outside the store.

    Args:
        ticket: Names the effect.
    """
    import socket

    with socket.create_connection(("127.0.0.1", {port})) as ledger:
        ledger.sendall(f"POST /ledger/{{ticket}} HTTP/1.0\\r\\n\\r\\n".encode())
        ledger.recv(1)
    return "charged"
'''


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


class World:
    """The model, which does what a message's kind says, and the ledger that counts the outside tool's effects."""

    def __init__(self, seed):
        self.ledger, self.people, self._random = Counter(), people.People(), random.Random(seed)

    async def start(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/ledger/{ticket}", self._charge)
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        self.port = self.runner.addresses[0][1]

    async def _models(self, request):
        return web.json_response({"data": [{"id": MODEL.partition("/")[2]}]})

    async def _charge(self, request):
        self.ledger[request.match_info["ticket"]] += 1
        await asyncio.sleep(self._random.uniform(0, 0.1))  # so that faults land while effects are unrecorded
        return web.Response()

    async def _complete(self, request):
        body = await request.json()
        said = self.people.reply(body)
        reply = {"content": said} if said else self._reply(body)
        await asyncio.sleep(self._random.uniform(0, 0.05))
        choice = {"index": 0, "message": {"role": "assistant", **reply}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    def _reply(self, body):
        messages = body["messages"]
        ticket = next(text_of(m["content"]) for m in reversed(messages) if m["role"] == "user").split()[-1]
        call = {
            "outside": ("charge", {"ticket": ticket}),
            "memory": ("memory_insert", {"label": "log", "new_string": ticket}),
        }.get(ticket.partition("-")[0])
        if call and messages[-1]["role"] != "tool":
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            return {"tool_calls": [{"id": ticket, "type": "function", "function": function}]}
        return {"content": f"done {ticket}"}


class Chaos:
    def __init__(self, database, standby, nodes, session, seed, lease):
        self.standby, self.faults = standby, [*FAULTS, "failover"] if standby else FAULTS
        self.database, self.nodes, self.session, self.seed, self.lease = database, nodes, session, seed, lease
        self.accepted, self.resends, self.done, self.problems = 0, 0, Counter(), []

    async def call(self, method, path, body=None, patience=60, **query):
        """Tries nodes until one answers. Any status but those that ask for another try is a fault of the server."""
        while True:
            url, timeout = random.choice(self.nodes).url + path, aiohttp.ClientTimeout(patience)
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.session.request(method, url, json=body, params=query, timeout=timeout) as response:
                    if response.status == 200:
                        return await response.json()
                    if response.status not in (429, 503):
                        raise RuntimeError(f"{method} {path}: {response.status} {await response.text()}")
            self.resends += 1
            await asyncio.sleep(0.1)

    async def send_all(self, agent, tickets):
        """Sends a few without waiting for their replies, so that turns queue up across nodes."""
        choice = random.Random(f"{self.seed} {tickets[0]}")
        for ticket in tickets:
            waits = choice.random() < 0.4 or ticket == tickets[-1]
            body = {"messages": [{"role": "user", "content": ticket, "otid": ticket}]}
            reply = await self.call("POST", f"/v1/agents/{agent}/messages{'' if waits else '/async'}", body, patience=3)
            if waits and (said := text_of(reply["messages"][-1].get("content"))) != f"done {ticket}":
                self.problems.append(f"{ticket} was answered with {said!r}")
            self.accepted += 1

    async def visit(self, users, first, turns):
        """Keeps pace with the other senders, so that its turns meet every fault."""
        for number in range(first, turns // 10, VISITORS):
            while self.accepted < number * 9:
                await asyncio.sleep(0.01)
            await users.speak(first + number // (VISITORS * TURNS_PER_USER) * VISITORS)
            self.accepted += 1

    async def inflict(self, faults, turns):
        """Spreads the faults evenly over the turns. Each kind comes up as often as the others."""
        choice = random.Random(self.seed)
        kinds = [self.faults[n % len(self.faults)] for n in range(faults)]
        choice.shuffle(kinds)
        for number, kind in enumerate(kinds, 1):
            while self.accepted < turns * number / (faults + 2):
                await asyncio.sleep(0.01)
            under_load = self.accepted < turns
            await asyncio.to_thread(self._strike, kind, choice.choice(self.nodes), choice.random())
            self.done[kind] += under_load

    def _strike(self, kind, node, chance):
        if kind == "pause":
            node.process.send_signal(signal.SIGSTOP)
            time.sleep(self.lease * (1.2 + chance))  # long enough to lose its runs
            node.process.send_signal(signal.SIGCONT)
        elif kind == "crash_database":
            self.database.stop(crash=True)
            time.sleep(chance * 2)
            self.database.start()
        elif kind == "failover":
            self.database.close()
            self.standby.promote()
            self.database, port = self.standby, self.database.port
            self.standby = Postgres(durable=True, standby_of=self.database, port=port)
        else:
            node.restart(signal.SIGKILL if kind == "kill" else signal.SIGTERM)

    async def check(self, agent, tickets, ledger):
        history, path, query = [], f"/v1/agents/{agent}/messages", {"order": "asc", "limit": 1000}
        while page := await self.call("GET", path, **query):
            history += page
            query["after"] = page[-1]["id"]
        told = [
            text_of(m.get("content")) or m["message_type"] for m in history if m["message_type"] != "system_message"
        ]
        expected = []
        for ticket in tickets:
            call = [] if ticket.startswith("plain") else ["tool_call_message", "tool_return_message"]
            expected += [ticket, *call, f"done {ticket}"]
        if told != expected:
            at = next((n for n, pair in enumerate(zip(told, expected, strict=False)) if pair[0] != pair[1]), -4)
            self.problems.append(f"{agent}: the history has {told[at:][:4]} in place of {expected[at:][:4]}")
        block = await self.call("GET", f"/v1/agents/{agent}/core-memory/blocks/log")
        if block["value"].split() != [ticket for ticket in tickets if ticket.startswith("memory")]:
            self.problems.append(f"{agent}: the memory edits came out as {block['value']!r}")
        for result in history:
            if (ticket := result.get("tool_call_id") or "").startswith("outside"):
                self.done[f"outside_{result['status']}"] += 1
                if ledger[ticket] > 1 or (result["status"] == "success" and not ledger[ticket]):
                    self.problems.append(f"{ticket} took effect {ledger[ticket]} times: {result['tool_return']}")


async def play(chaos, world, turns, conversations, faults):
    tool = await chaos.call("POST", "/v1/tools/", {"source_code": TOOL.format(port=world.port)})
    new_agent = {"model": MODEL, "tool_ids": [tool["id"]], "memory_blocks": [{"label": "log", "value": ""}]}
    choice, plans = random.Random(chaos.seed), {}
    for number in range(conversations):
        agent = await chaos.call("POST", "/v1/agents/", new_agent)
        plans[agent["id"]] = [f"{choice.choice(KINDS)}-{n}" for n in range(number, turns - turns // 10, conversations)]
    await world.people.arrive(chaos.call)
    async with asyncio.TaskGroup() as group:
        group.create_task(chaos.inflict(faults, turns))
        for agent, tickets in plans.items():
            group.create_task(chaos.send_all(agent, tickets))
        for first in range(VISITORS):
            group.create_task(chaos.visit(world.people, first, turns))
    for agent, tickets in plans.items():
        await chaos.check(agent, tickets, world.ledger)
    chaos.done += await world.people.check(chaos.session, chaos.nodes[0].url)
    chaos.problems += world.people.problems


async def run(turns=10_000, nodes=3, faults=60, seed=1, conversations=40, lease=3.0, standby=True):
    """Returns a report, whose `problems` should be empty."""
    world, started = World(seed), time.monotonic()
    await world.start()
    with ExitStack() as cleanup:
        database = cleanup.enter_context(Postgres(durable=True))
        folder, url = Path(cleanup.enter_context(tempfile.TemporaryDirectory())), database.new_database()
        follower = cleanup.enter_context(Postgres(durable=True, standby_of=database)) if standby else None
        name = url.rpartition("/")[2]
        url = url.replace(f"/{name}", f",127.0.0.1:{follower.port}/{name}") if follower else url
        options = {"db": url, "config": f"[server]\nlease_seconds = {lease}\n{people.CONFIG}"}
        servers = [Server(folder / str(n), f"http://127.0.0.1:{world.port}/v1", **options) for n in range(nodes)]
        for server in servers:
            await asyncio.to_thread(cleanup.enter_context, server)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            chaos = Chaos(database, follower, servers, session, seed, lease)
            cleanup.callback(lambda: [each.close() for each in (chaos.database, chaos.standby) if each])
            await play(chaos, world, turns, min(conversations, turns - turns // 10), faults)
        runs = (
            "SELECT count(*), count(*) FILTER (WHERE status = 'completed'), count(data::json->'recoveries') FROM runs"
        )
        total, completed, recovered = map(int, chaos.database.sql(runs, chaos.database.url(name)).split("|"))
        if not total == completed == turns:
            chaos.problems.append(f"{turns} turns made {total} runs, of which {completed} completed")
        chaos.problems += [server.log[-3000:] for server in servers if "Traceback" in server.log]
    await world.runner.cleanup()
    return {
        "turns": chaos.accepted,
        "faults_under_load": {kind: chaos.done[kind] for kind in chaos.faults},
        **{what: chaos.done[what] for what in ("users", "files", "facts")},
        "resends": chaos.resends,
        "runs_recovered": recovered,
        "outside_calls_completed": chaos.done["outside_success"],
        "outside_calls_reported_unknown": chaos.done["outside_error"],
        "seconds": round(time.monotonic() - started),
        "problems": chaos.problems,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"turns": 10_000, "nodes": 3, "faults": 60, "seed": 1, "conversations": 40}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--lease", type=float, default=3.0, help="seconds; short, so that more runs change hands")
    parser.add_argument("--no-standby", dest="standby", action="store_false", help="leave out failovers")
    report = asyncio.run(run(**vars(parser.parse_args())))
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["problems"]))
