"""Times the API's lists on a large store: python benchmarks/lists.py [--agents N] [--messages N] [--db FILE]

One agent gets all the messages, with a run and a step for every twenty. A given file is filled once and kept.
"""

import argparse
import asyncio
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scrubjay.agents.lifecycle import create_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.messages import new_message
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.runs import ContextRequest, Run, Step
from scrubjay.domain.tools import Tool
from scrubjay.store import messages
from scrubjay.store.connect import open_database
from scrubjay.store.runs import RUNS, STEPS
from scrubjay.store.sql import Store
from scrubjay.store.tools import TOOLS

MODEL = "openai/gpt-4o-mini"
BATCH = 5000
TOOL_NAMES = ["first", "second", "third"]


async def add_agents(tx, numbers):
    for n in numbers:
        agent = Agent(id=new_id("agent"), name=f"agent{n}", model=MODEL, tags=("common", f"team{n // 100}"))
        blocks = [Block(id=new_id("block"), label=label, value="A fact. " * 20) for label in ("human", "persona")]
        await create_agent(tx, agent, blocks=blocks, tool_names=TOOL_NAMES)


async def add_history(tx, agent_id, numbers):
    owner = {"agent_id": agent_id, "conversation_id": default_conversation_id(agent_id)}
    said = [new_message("assistant" if n % 2 else "user", f"This is message {n}.", **owner) for n in numbers]
    await messages.append(tx, Conversation(id=owner["conversation_id"], agent_id=agent_id), said, in_window=False)
    runs = [Run(id=new_id("run"), request=ContextRequest(agent_id), status="completed", **owner) for _ in said[::20]]
    await RUNS.insert_many(tx, runs)
    await STEPS.insert_many(tx, [Step(id=new_id("step"), run_id=run.id, model=MODEL, **owner) for run in runs])


async def fill(path, agent_count, message_count):
    store = Store(await open_database(str(path)), DEFAULT_PROJECT)
    tools = [Tool(id=new_id("tool"), name=name, description="Does a thing. " * 40) for name in TOOL_NAMES]
    await store.write(lambda tx: TOOLS.insert_many(tx, tools))
    talker = await store.write(lambda tx: create_agent(tx, Agent(id=new_id("agent"), name="talker", model=MODEL)))
    for start in range(0, agent_count, BATCH):
        await store.write(lambda tx, start=start: add_agents(tx, range(start, min(start + BATCH, agent_count))))
    for start in range(0, message_count, BATCH):
        numbers = range(start, min(start + BATCH, message_count))
        await store.write(lambda tx, numbers=numbers: add_history(tx, talker.id, numbers))
    await store.db.close()


def cases(get):
    talker = get("/v1/agents/?name=talker")[0]["id"]
    quiet = get("/v1/agents/?name=agent1")[0]
    early = get(f"/v1/agents/{talker}/messages?order=asc")[-1]["id"]
    return {
        "50 agents with tools and blocks": "/v1/agents/",
        "agents after a deep cursor": f"/v1/agents/?order=asc&after={quiet['id']}",
        "agents by name": "/v1/agents/?name=agent1",
        "agents by a rare tag": "/v1/agents/?tags=team0",
        "agents by a common tag": "/v1/agents/?tags=common",
        "agents by two tags": "/v1/agents/?tags=common&tags=team0&match_all_tags=true",
        "agents by last run": "/v1/agents/?order_by=last_run_completion",
        "agents by change": "/v1/agents/?order_by=updated_at",
        "agents by part of a name (a scan)": "/v1/agents/?query_text=talk",
        "count of agents (a scan)": "/v1/agents/count",
        "blocks": "/v1/blocks/",
        "blocks by label": "/v1/blocks/?label=rare",
        "an agent's blocks": f"/v1/agents/{quiet['id']}/core-memory/blocks",
        "a block's agents": f"/v1/blocks/{quiet['blocks'][0]['id']}/agents",
        "tags": "/v1/tags/",
        "conversations": "/v1/conversations/",
        "an agent's conversations": f"/v1/conversations/?agent_id={talker}&order_by=last_message_at",
        "the newest 100 messages": f"/v1/agents/{talker}/messages",
        "the oldest 100 messages": f"/v1/agents/{talker}/messages?order=asc",
        "messages before a deep cursor": f"/v1/agents/{talker}/messages?before={early}",
        "a quiet agent's messages": f"/v1/agents/{quiet['id']}/messages",
        "all messages": "/v1/messages/",
        "a busy agent's runs": f"/v1/runs/?agent_id={talker}",
        "a quiet agent's runs": f"/v1/runs/?agent_id={quiet['id']}",
        "a busy agent's active runs": f"/v1/runs/?agent_id={talker}&active=true",
        "a busy agent's steps": f"/v1/steps/?agent_id={talker}",
        "a quiet agent's steps": f"/v1/steps/?agent_id={quiet['id']}",
    }


def connect(port, server):
    while server.poll() is None:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            connection.connect()
            return connection
        except ConnectionError:
            time.sleep(0.1)
    raise SystemExit("The server didn't start.")


def measure(connection, samples):
    def fetch(path):
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise SystemExit(f"{path}: {response.status} {body!r}")
        return body

    for name, path in cases(lambda path: json.loads(fetch(path))).items():
        times = []
        for _ in range(samples):
            start = time.perf_counter()
            fetch(path)
            times.append((time.perf_counter() - start) * 1000)
        print(f"{name:36} median {statistics.median(times):7.1f} ms   best {min(times):7.1f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=100_000)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--samples", type=int, default=15)
    parser.add_argument("--db", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        db = options.db or Path(home, "lists.db")
        if not db.exists():
            asyncio.run(fill(db, options.agents, options.messages))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [sys.executable, "-m", "scrubjay", "serve", "--port", str(port), "--db", str(db)]
        with subprocess.Popen(command, env={"SCRUBJAY_HOME": home, "PATH": os.environ["PATH"]}) as server:
            try:
                measure(connect(port, server), options.samples)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
