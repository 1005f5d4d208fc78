"""Plain turns over HTTP against Agno and Mastra, with all the work that each server does for them afterwards."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlencode

from msgspec.json import decode

from benchmarks.performance.client import Client, Failed, require
from benchmarks.performance.footprint import CHILDREN_PATIENCE_SECONDS
from benchmarks.performance.rig import TURNS_PER_AGENT, percentiles, report, take_turns
from benchmarks.processes import cpu_seconds, family, memory_mib

HERE = Path(__file__).parent
CONVERSATIONS = 12
QUIET_SECONDS, QUIET_SHARE = 2, 0.03
NO_TELEMETRY = {"AGNO_TELEMETRY": "false", "MASTRA_TELEMETRY_DISABLED": "1", "MASTRA_OFFLINE": "true"}
PEOPLE = ("my sister", "the landlord", "our teacher", "a friend", "the doctor", "my manager")
TOPICS = ("holiday", "invoice", "garden", "concert", "contract", "recipe", "bicycle", "exam")


class Side:
    """A server, and a client that holds one conversation with it at a time."""

    def __init__(self, rig, server, version):
        self.server, self.version, self.client = server, version, rig.enter_context(Client(server.url))
        self.conversation = self.last_text = None
        self._choice = random.Random(1)

    async def begin(self):
        self.conversation = uuid.uuid4().hex

    async def turn(self):
        """No two messages are alike, so no cache helps."""
        pick = self._choice.choice
        text = f"Ask {pick(PEOPLE)} about the {pick(TOPICS)}, number {self._choice.randrange(10**5)}."
        reply = await self.ask(text)
        require(reply == f"echo: {text}", reply)
        self.last_text = text

    async def check_finished(self):
        """Raises if the server has background work left."""


class Scrubjay(Side):
    def __init__(self, rig, embedder):
        super().__init__(rig, rig.scrubjay(embedder=embedder), "")
        self._embeds = embedder and rig.options.embedder

    async def begin(self):
        self.conversation = await self.client.new_agent()

    async def ask(self, text):
        return (await self.client.turn(self.conversation, text, "echo:"))["messages"][-1]["content"]

    async def check_finished(self):
        """A scope's messages wait for their vectors until there are 32, or until they are searched."""
        status = await self.client.call("GET", "/v1/search/status")
        require(not self._embeds or status["waiting"] < 2 * 32, f"its background work isn't done: {status}")


def _start(rig, program, script):
    folder = rig.folder()
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **NO_TELEMETRY}
    return rig.program([*program, script, "{port}", f"{rig.model.url}/v1", folder / "store.db"], env, folder)


class Agno(Side):
    def __init__(self, rig, python):
        ask = [python, "-c", "from importlib.metadata import version; print(version('agno'))"]
        version = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
        super().__init__(rig, _start(rig, [os.path.abspath(python), "-P"], HERE / "agno_server.py"), version)

    async def ask(self, text):
        form = urlencode({"message": text, "stream": "false", "session_id": self.conversation}).encode()
        kind = "application/x-www-form-urlencoded"
        return decode(await self.client.send("POST", "/agents/helper/runs", form, kind))["content"]


class Mastra(Side):
    def __init__(self, rig, project):
        modules, folder = project.resolve() / "node_modules", rig.folder()
        (folder / "node_modules").symlink_to(modules)  # Node looks for packages beside the script
        version = json.loads((modules / "@mastra/core/package.json").read_text())["version"]
        super().__init__(rig, _start(rig, ["node"], shutil.copy(HERE / "mastra_server.mjs", folder)), version)

    async def ask(self, text):
        body = {"messages": text, "memory": {"thread": self.conversation, "resource": "ada"}}
        return (await self.client.call("POST", "/api/agents/helper/generate", body))["text"]


async def _warm_up(side, model):
    """Also checks that the server sends the model its stored history."""
    await side.begin()
    await side.turn()
    earlier = side.last_text
    await model.fetch("DELETE", "/_requests")
    await side.turn()
    require(earlier.encode() in await model.fetch("GET", "/_requests"), "the history didn't reach the model")


async def _until_quiet(pids):
    """Until no server has used more than a trace of a core for a while."""
    for _ in range(60):
        before = {pid: cpu_seconds(pid) for pid in pids}
        await asyncio.sleep(QUIET_SECONDS)
        if all(cpu_seconds(pid) - used < QUIET_SECONDS * QUIET_SHARE for pid, used in before.items()):
            return
    raise Failed("A server never came to rest.")


async def frameworks(rig):
    options = rig.options
    sides = {"Scrubjay": Scrubjay(rig, True), "Scrubjay, embedder off": Scrubjay(rig, False)}
    sides |= {"Agno": Agno(rig, options.agno)} if options.agno else {}
    sides |= {"Mastra": Mastra(rig, options.mastra)} if options.mastra else {}
    idle = {name: memory_mib(side.server.pid) for name, side in sides.items()}
    with Client(rig.model.url) as model:
        for side in sides.values():
            await _warm_up(side, model)
    before = {name: cpu_seconds(side.server.pid) for name, side in sides.items()}
    samples = {name: [] for name in sides}
    for _ in range(options.sized(CONVERSATIONS)):
        for side in sides.values():
            await side.begin()
        for name, seconds in (await take_turns({n: each.turn for n, each in sides.items()}, TURNS_PER_AGENT)).items():
            samples[name] += seconds
    await _until_quiet([side.server.pid for side in sides.values()])
    results = {}
    for name, side in sides.items():
        await side.check_finished()
        pid, count = side.server.pid, len(samples[name])
        results[name] = {
            "version": side.version,
            **percentiles(samples[name]),
            "cpu_ms": round((cpu_seconds(pid) - before[name]) * 1000 / count, 2),
            "start_s": round(side.server.start_seconds, 2),
            "idle_mib": idle[name],
            "after_mib": memory_mib(pid),
        }
    for _ in range(CHILDREN_PATIENCE_SECONDS):  # the embedder's process ends when it has been idle for a while
        if len(family(sides["Scrubjay"].server.pid)) > 1:
            await asyncio.sleep(1)
    for name, side in sides.items():
        results[name]["at_rest_mib"] = memory_mib(side.server.pid)
        report(name, results[name])
    return results
