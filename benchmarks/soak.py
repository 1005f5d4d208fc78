"""Kills a server on one SQLite file again and again under load, then checks every conversation.

    python -m benchmarks.soak [--kills 1000] [--clients 8] [--seed 1] [--minutes 120]

Each client numbers its messages and repeats each, with the same otid, until it is acknowledged. The seed fixes the
messages and the waits between kills; where in a turn a kill lands is up to the machine. Four more clients are users
of one shared agent, with a file and a fact in each message. If anything is wrong, the server's folder is kept.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import apsw
from aiohttp import web

from benchmarks import people
from benchmarks.chaos import TOOL, World, text_of
from benchmarks.processes import free_port
from tests.support.histories import assert_calls_are_paired
from tests.support.scripted_model import ApiError, check_tool_pairs, tool_call
from tests.support.server import MODEL, Server

KINDS = ["plain"] * 4 + ["memory"] * 2 + ["outside"] * 2 + ["approved", "denied"]
ASKING = ("approved", "denied")
TURNS_PER_AGENT = 100
TURNS_PER_USER = 10
USERS_AT_ONCE = 4
PADDING = "words " * 100  # fills the window every few turns
STUCK_SECONDS = 120
STARVED_SECONDS = 20
PRELOADED = ["benchmarks.chaos", "scrubjay.cli", "scrubjay.api.server", "jsonschema", "PIL.PngImagePlugin"]


class CheckingWorld(World):
    """Also refuses a prompt whose calls and results don't pair up, writes summaries, and asks for approvals."""

    async def _complete(self, request):
        body = await request.json()
        try:
            check_tool_pairs(body["messages"])
        except ApiError as error:
            return web.json_response(error.body, status=error.status)
        await asyncio.sleep(self._random.uniform(0, 0.03))
        if said := self.people.reply(body):
            reply = {"content": said}
        else:
            reply = self._reply(body["messages"][-1]) if body.get("tools") else {"content": "A summary."}
        choice = {"index": 0, "message": {"role": "assistant", **reply}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    def _reply(self, last):
        if last["role"] == "tool":
            return {"content": f"done {last['tool_call_id']}"}
        ticket = text_of(last["content"]).split()[-1]
        match ticket.partition("-")[0]:
            case "memory":
                call = tool_call("memory_insert", {"label": "log", "new_string": ticket})
            case "outside":
                call = tool_call("charge", {"ticket": ticket})
            case "approved" | "denied":
                call = tool_call("refund", {"ticket": ticket})
            case _:
                return {"content": f"done {ticket}"}
        return {"tool_calls": [{**call, "id": ticket}]}


def serve(env, args, log):
    from scrubjay.cli import main

    os.environ.clear()
    os.environ.update(env)
    with open(log, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["scrubjay", *args]
    sys.exit(main())


class Victim:
    """`scrubjay serve`, forked from a process that has only imported it: most of a start is imports."""

    def __init__(self, home, model_url):
        self.set_up, port = Server(home, model_url, db=home / "scrubjay.db", config=people.CONFIG), free_port()
        self.url, self._args = f"http://127.0.0.1:{port}", ["serve", "--port", str(port), "--db", self.set_up.db]
        self._forks = multiprocessing.get_context("forkserver")
        self._forks.set_forkserver_preload(PRELOADED)

    def start(self):
        log = self.set_up.home / "server.log"
        self._process = self._forks.Process(target=serve, args=(self.set_up.env, self._args, log))
        self._process.start()

    def kill(self):
        if not self._process.is_alive():
            raise RuntimeError(f"The server ended by itself: {self.set_up.log[-3000:]}")
        self._process.kill()
        self._process.join()


class Soak:
    def __init__(self, server, world, session, seed):
        self.server, self.world, self.session, self.seed = server, world, session, seed
        self.plans, self.counts, self.problems, self.ending = {}, Counter(), [], False

    def complain(self, problem):
        if problem not in self.problems:
            self.problems.append(problem)
            print("PROBLEM", problem, file=sys.stderr, flush=True)

    async def call(self, method, path, body=None, **query):
        """Tries until the server has answered in full. A stream comes back as {"messages": its events}."""
        async with asyncio.timeout(STUCK_SECONDS):
            while True:
                with suppress(aiohttp.ClientError):
                    async with self.session.request(method, self.server.url + path, json=body, params=query) as reply:
                        text = await reply.text()
                    if reply.status != 200:
                        raise RuntimeError(f"{method} {path}: {reply.status} {text}")
                    if reply.content_type == "application/json":
                        return json.loads(text)
                    return {"messages": [json.loads(line[6:]) for line in text.split("\n") if line[:7] == "data: {"]}
                await asyncio.sleep(0.05)

    async def send(self, agent, route, message, expected):
        reply = await self.call("POST", f"/v1/agents/{agent}/messages{route}", {"messages": [message]})
        self.counts["acknowledged"] += 1
        if route != "/async":
            said = [m for m in reply["messages"] if m["message_type"] not in ("stop_reason", "usage_statistics")]
            if not said or line_of(said[-1]) != expected:
                self.complain(f"{agent}: {message['otid']} was answered with {reply['messages']}")

    async def play(self, agent, ticket, choice):
        """Some messages are only acknowledged, so that turns queue up, and some are sent again after that."""
        asks, routes = ticket.startswith(ASKING), ["", "/stream", "/async", "/async"]
        message = {"role": "user", "content": PADDING + ticket, "otid": ticket}
        if asks:
            await self.send(agent, choice.choice(routes[:2]), message, f"approval_request {ticket}")
            decision = {"tool_call_id": ticket, "approve": ticket.startswith("approved")}
            message = {"type": "approval", "approvals": [decision], "otid": f"answer-{ticket}"}
        for _ in range(1 + (choice.random() < 0.1)):
            await self.send(agent, choice.choice(routes), message, f"assistant done {ticket}")

    async def client(self, number):
        choice, serial = random.Random(f"{self.seed} {number}"), itertools.count()
        fields = {"model": MODEL, "tools": ["charge", "refund"], "context_window_limit": 4000}
        while not self.ending:
            new = await self.call("POST", "/v1/agents/", {**fields, "memory_blocks": [{"label": "log", "value": ""}]})
            agent, tickets = new["id"], self.plans.setdefault(new["id"], [])
            while len(tickets) < TURNS_PER_AGENT and not self.ending:
                tickets.append(f"{choice.choice(KINDS)}-{number}-{next(serial)}")
                await self.play(agent, tickets[-1], choice)
            async with asyncio.timeout(STUCK_SECONDS):
                while await self.call("GET", "/v1/runs/", agent_id=agent, active="true"):
                    await asyncio.sleep(0.1)
            await self.check(agent)  # now, to tell of a fault early, and again at the end

    async def visit(self, first):
        for turn in itertools.count():
            if self.ending:
                return
            await self.world.people.speak(first + turn // TURNS_PER_USER * USERS_AT_ONCE)

    async def keep_killing(self, kills, deadline):
        """Most kills come after a few more acknowledgements. One in ten comes during start-up or recovery."""
        choice, cycle = random.Random(self.seed), 0.5
        while self.counts["kills"] < kills and time.monotonic() < deadline:
            started, goal = time.monotonic(), self.counts["acknowledged"] + choice.randint(1, 24)
            if early := choice.random() < 0.1:
                await asyncio.sleep(choice.random() * cycle)
            else:
                # A child process reads a document before its message is accepted, which can outlast the usual life.
                while self.counts["acknowledged"] < goal or self.world.people.longest_wait > STARVED_SECONDS:
                    await asyncio.sleep(0.005)
                await asyncio.sleep(choice.uniform(0, 0.03))
                cycle = time.monotonic() - started
            self.server.kill()
            self.server.start()
            self.counts.update(kills=1, kills_at_a_random_time_from_start=int(early))
            if self.counts["kills"] % 25 == 0:
                print(time.strftime("%X"), dict(self.counts), file=sys.stderr, flush=True)
        self.ending = True

    async def check(self, agent):
        """Returns counts of what the history holds."""
        tickets, seen = self.plans[agent], Counter()
        history, path, query = [], f"/v1/agents/{agent}/messages", {"order": "asc", "limit": 1000}
        while page := await self.call("GET", path, **query):
            history += page
            query["after"] = page[-1]["id"]
        lines = [line_of(message) for message in history if message["message_type"] != "system_message"]
        seen["compactions"] = lines.count("summary")
        told, expected = [line for line in lines if line != "summary"], [*itertools.chain(*map(lines_for, tickets))]
        if told != expected:
            at = next(n for n, (got, wanted) in enumerate(itertools.zip_longest(told, expected)) if got != wanted)
            self.complain(f"{agent}: the history has {told[at : at + 4]} in place of {expected[at : at + 4]}")
        else:
            assert_calls_are_paired(history)
        block = await self.call("GET", f"/v1/agents/{agent}/core-memory/blocks/log")
        if block["value"].split() != [ticket for ticket in tickets if ticket.startswith("memory")]:
            self.complain(f"{agent}: the memory edits came out as {block['value']!r}")
        for result in history:
            if (ticket := result.get("tool_call_id") or "").startswith(("outside", *ASKING)):
                unknown = "outcome is unknown" in result["tool_return"]
                allowed = [0] if ticket.startswith("denied") else [0, 1] if unknown else [1]
                seen["outside_calls_reported_unknown"] += unknown
                if (effects := self.world.ledger[ticket]) not in allowed:
                    self.complain(f"{agent}: {ticket} took effect {effects} times: {result['tool_return']}")
        return seen + Counter(ticket.partition("-")[0] + "_turns" for ticket in tickets)

    def check_file(self):
        tickets = [ticket for plan in self.plans.values() for ticket in plan]
        expected = len(tickets) + sum(ticket.startswith(ASKING) for ticket in tickets) + self.world.people.turns
        with closing(apsw.Connection(self.server.set_up.db)) as file:
            if (damage := file.execute("PRAGMA integrity_check").fetchall()) != [("ok",)]:
                self.complain(f"The file is damaged: {damage}")
            query = "SELECT count(*), sum(status = 'completed'), count(data ->> 'recoveries') FROM runs"
            runs, completed, recovered = file.execute(query).fetchone()
        if not runs == completed == expected:
            self.complain(f"{expected} messages made {runs} runs, of which {completed} completed")
        if "Traceback" in (log := self.server.set_up.log):
            self.complain(log[log.index("Traceback") :][:3000])
        return {"messages": expected, "runs_recovered": recovered}


def line_of(message):
    kind, text = message["message_type"].removesuffix("_message"), text_of(message.get("content"))
    if text.startswith('{"type":"system_alert"'):
        return "summary"
    call_id = (message.get("tool_call") or message).get("tool_call_id")
    return f"{kind} {text.removeprefix(PADDING) or call_id or ''}".strip()


def lines_for(ticket):
    between = [f"tool_call {ticket}", f"tool_return {ticket}"]
    if ticket.startswith(ASKING):
        between[:1] = [f"approval_request {ticket}", "approval_response"]
    return [f"user {ticket}", *([] if ticket.startswith("plain") else between), f"assistant done {ticket}"]


async def run(kills=1000, clients=8, seed=1, minutes=120):
    """Returns a report, whose `problems` should be empty."""
    world, started, home = CheckingWorld(seed), time.monotonic(), Path(tempfile.mkdtemp(prefix="scrubjay-soak-"))
    await world.start()
    server = Victim(home, f"http://127.0.0.1:{world.port}/v1")
    print("The server's folder is", home, file=sys.stderr, flush=True)
    server.start()
    try:
        async with aiohttp.ClientSession() as session:
            soak, source = Soak(server, world, session, seed), TOOL.format(port=world.port)
            await soak.call("POST", "/v1/tools/", {"source_code": source})
            asking = {"source_code": source.replace("def charge", "def refund"), "default_requires_approval": True}
            await soak.call("POST", "/v1/tools/", asking)
            await world.people.arrive(soak.call)
            async with asyncio.TaskGroup() as group:
                group.create_task(soak.keep_killing(kills, started + minutes * 60))
                for number in range(clients):
                    group.create_task(soak.client(number))
                for first in range(USERS_AT_ONCE):
                    group.create_task(soak.visit(first))
            seen = sum([await soak.check(agent) for agent in soak.plans], Counter())
            seen += await world.people.check(session, server.url)
            soak.problems += world.people.problems
    finally:
        server.kill()
        await world.runner.cleanup()
    report = {**soak.counts, **soak.check_file(), **seen, "seconds": round(time.monotonic() - started)}
    if not soak.problems:
        shutil.rmtree(home)
    return {**report, "problems": soak.problems}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"kills": 1000, "clients": 8, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--minutes", type=float, default=120, help="stop killing after this long")
    report = asyncio.run(run(**vars(parser.parse_args())))
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["problems"]))
