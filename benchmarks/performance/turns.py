"""The same requests to Scrubjay, the floor and a peer, one server at a time."""

import asyncio
import statistics
import time
import uuid
from contextlib import suppress
from functools import partial

from msgspec.json import decode

from benchmarks.performance.client import Client, Failed, require
from benchmarks.performance.rig import TURNS_PER_AGENT, Meter, Target, percentiles, report
from tests.support.server import MODEL

CONCURRENT_AGENTS = 32
ROUNDS = 10
FLOOR_CASES = ("plain_turn", "first_token", "concurrent_0ms", "concurrent_500ms")
TOOL = '''def {name}(a: int, b: int) -> int:
    """Add two numbers.

    Args:
        a: The first number.
        b: The second number.
    """
    return a + b
'''


class Cases:
    """A timed case is a generator. It yields an action for a new agent, and afterwards checks what that left."""

    def __init__(self, server, model, client, handle, seconds):
        self.server, self.model, self.client, self.handle, self.seconds = server, model, client, handle, seconds
        self.listable = False
        self.made, self._tool, self._calls = [], None, 0

    def all(self):
        timed = {
            "create_agent": self.create_agent,
            "plain_turn": self.plain_turn,
            "memory_turn": self.memory_turn,
            "custom_tool_turn": self.custom_tool_turn,
            "first_token": self.first_token,
            "history_10": partial(self.history, 10),
            "history_1000": partial(self.history, 1000),
            "list_50_agents": self.list_50_agents,
        }
        return {name: partial(self.timed, case) for name, case in timed.items()} | {
            "concurrent_0ms": partial(self.throughput, 0),
            "concurrent_500ms": partial(self.throughput, 0.5),
        }

    async def timed(self, case):
        """Rounds of a warm-up and 30 samples, while there is time, but 3 samples at least."""
        samples, meter, deadline = [], Meter(self.server, self.model), None
        for _ in range(ROUNDS):
            async for action in case():
                await action()
                self._calls, deadline = 1, deadline or time.perf_counter() + self.seconds
                with meter:
                    while self._calls <= TURNS_PER_AGENT and (len(samples) < 3 or time.perf_counter() < deadline):
                        started = time.perf_counter()
                        own = await action()
                        samples.append(own if isinstance(own, float) else time.perf_counter() - started)
                        self._calls += 1
            if time.perf_counter() > deadline:
                break
        return percentiles(samples) | meter.per(len(samples))

    async def new_agent(self, **fields):
        agent = await self.client.new_agent(model=self.handle, **fields)
        self.made.append(f"/v1/agents/{agent}")
        return agent

    async def direct_to_mock(self):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "hello"}]}
        with Client(self.model.url) as model:
            yield partial(model.call, "POST", "/v1/chat/completions", body)

    async def create_agent(self):
        yield self.new_agent

    async def plain_turn(self):
        yield partial(self.client.turn, await self.new_agent(), "hello", "echo: hello")

    async def memory_turn(self):
        agent = await self.new_agent(tools=["memory_insert"])
        script = 'CALL memory_insert {"label": "human", "new_string": "Likes tea."}'
        yield partial(self.client.turn, agent, script, "done:")
        block = await self.client.call("GET", f"/v1/agents/{agent}/core-memory/blocks/human")
        require(block["value"].count("Likes tea.") == self._calls, block)

    async def custom_tool_turn(self):
        if self._tool is None:
            source = TOOL.format(name=f"add_{uuid.uuid4().hex[:8]}")
            self._tool = await self.client.call("POST", "/v1/tools/", {"source_code": source})
            self.made.insert(0, f"/v1/tools/{self._tool['id']}")
        agent = await self.new_agent(tool_ids=[self._tool["id"]])
        yield partial(self.client.turn, agent, f'CALL {self._tool["name"]} {{"a": 40, "b": 2}}', "done: 42")

    async def first_token(self):
        yield partial(self.client.stream, await self.new_agent(), "hello", "echo: hello")

    async def history(self, size):
        # User messages only: the peer stores a seeded assistant message as two, which would skew the count.
        past = [{"role": "user", "content": f"Remark number {n}."} for n in range(size)]
        turn = partial(self.client.turn, await self.new_agent(initial_message_sequence=past))
        yield partial(turn, "hello", "echo: hello")
        await turn(mark := uuid.uuid4().hex, "echo:")
        with Client(self.model.url) as model:
            log = await model.fetch("GET", "/_requests")  # too long to parse, and others may be using this model
        end = log.rfind(mark.encode())
        sent = log.count(b"Remark number", log.rfind(b'"messages"', 0, end), end)
        require(end > 0 and sent == size, f"{sent} of {size} messages reached the model")

    async def list_50_agents(self):
        # New ones, so that the page is the same on every server, however many turns the other cases got through.
        for _ in range(0 if self.listable else 50):
            await self.new_agent()
        self.listable = True

        async def page():
            started = time.perf_counter()
            body = await self.client.fetch("GET", "/v1/agents/?limit=50")
            took = time.perf_counter() - started
            require(len(decode(body)) == 50, "not 50 agents")
            return took

        yield page

    async def throughput(self, model_seconds):
        """Each agent takes turns back to back. The clock stops when the last one ends."""
        agents, samples, errors = [await self.new_agent() for _ in range(CONCURRENT_AGENTS)], [], []

        async def talk(agent):
            with Client(self.server.url) as client:
                while (started := time.perf_counter()) < deadline:
                    try:
                        await client.turn(agent, f"SLEEP {model_seconds}\nSAY ok", "ok")
                        samples.append(time.perf_counter() - started)
                    except (Failed, OSError) as error:
                        errors.append(repr(error))

        deadline = time.perf_counter() + self.seconds
        with Meter(self.server, self.model) as meter:
            await asyncio.gather(*map(talk, agents))
        require(samples, errors[:1])
        figures = {"turns_per_s": round(len(samples) / meter.seconds, 2), **percentiles(samples)}
        return figures | meter.per(len(samples)) | {"errors": len(errors), "first_error": next(iter(errors), None)}


async def measure(name, server, model, options):
    results = {}
    with Client(server.url) as client:
        cases = Cases(server, model, client, await model_handle(client) if name == "peer" else MODEL, options.seconds)
        every = {"direct_to_mock": partial(cases.timed, cases.direct_to_mock)} if name == "floor" else {}
        every |= {case: run for case, run in cases.all().items() if name != "floor" or case in FLOOR_CASES}
        try:
            for case in [case for case in every if case in (options.cases or every)]:
                try:
                    results[case] = await every[case]()
                except (Failed, OSError) as error:
                    results[case] = {"failed": repr(error)}
                report(name, case, results[case])
        finally:
            for path in reversed(cases.made) if name == "peer" else ():  # the others' stores are thrown away
                with suppress(Failed):
                    await client.fetch("DELETE", path)
    return results


async def model_handle(client):
    handles = [model["handle"] for model in await client.call("GET", "/v1/models/")]
    return next(handle for handle in handles if handle.endswith("/gpt-4o-mini"))


async def one_pass(rig):
    options, results = rig.options, {}
    for name in ("floor", "scrubjay"):
        with rig.inner() as inner:
            results[name] = await measure(name, getattr(inner, name)(), rig.model, options)
    if options.peer:
        results["peer"] = await measure("peer", Target(options.peer, options.peer_pid), rig.model, options)
    return results


def middle(passes):
    """One case's figures: the median of each, all the errors, and the headline figure of every pass."""
    if failed := next((figures for figures in passes if "failed" in figures), None):
        return failed
    numbers = [key for key in passes[0] if key != "first_error"]
    merged = {key: statistics.median(figures[key] for figures in passes) for key in numbers}
    if "errors" in merged:
        merged["errors"] = sum(figures["errors"] for figures in passes)
    return merged | {"passes": [figures.get("turns_per_s", figures["p50_ms"]) for figures in passes]}


async def turns(rig):
    """The servers take turns, so that a slow minute of the machine can't decide a ratio."""
    if rig.options.model_url:
        rig.use_model(rig.options.model_url, rig.options.model_pid)
    passes = [await one_pass(rig) for _ in range(rig.options.passes)]
    return {
        name: {case: middle([each[name][case] for each in passes]) for case in cases}
        for name, cases in passes[0].items()
    }
