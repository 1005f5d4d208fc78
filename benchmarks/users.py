"""Times a user's turn and search with few users and with many: python benchmarks/users.py [--few N] [--many N]

Each of two servers has one agent. Every user has a conversation, three indexed messages and a value of the `human`
block. Requests go to the two in turn, each for another user. The model answers at once, and search is by full text.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scrubjay.agents.lifecycle import create_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import new_message
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.scopes import Scope, user_audience
from scrubjay.domain.search import Document
from scrubjay.engine.conversations import create_conversation
from scrubjay.memory.search import indexer
from scrubjay.store import blocks, messages, scoped_blocks
from scrubjay.store.connect import open_database
from scrubjay.store.search import partitions
from scrubjay.store.sql import Store
from tests.support.postgres import fresh_url, shared
from tests.support.rows import all_rows
from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server

TARGET, BATCH, WARM_UP = 1.5, 2000, 20
AGENT_ID = new_id("agent")


async def add_users(numbers, tx):
    for n in numbers:
        scope = Scope(AGENT_ID, user_audience(f"user{n}"))
        conversation = Conversation(id=scope.main_conversation_id, agent_id=AGENT_ID, audience=scope.audience)
        await create_conversation(tx, conversation)
        said = [
            new_message("user", f"Where is my parcel? The order is {n}."),
            new_message("assistant", "Your parcel arrives on Friday."),
            new_message("user", "Please leave it with a neighbour."),
        ]
        seqs = await messages.append(tx, conversation, said)
        await partitions.take_backlog(tx, scope.id, len(said))
        documents = [
            Document(s, m.text, m.created_at, m.role, conversation.id) for s, m in zip(seqs, said, strict=True)
        ]
        await indexer.index(tx, "messages", scope.id, None, documents)
        [value] = await scoped_blocks.visible(tx, scope, AGENT_ID)
        await blocks.update(tx, value, replace(value, value=f"Waits for order {n}."), "benchmark")


async def fill(address, count):
    store = Store(await open_database(address), DEFAULT_PROJECT)
    agent, human = Agent(id=AGENT_ID, name="desk", model=MODEL), Block(id=new_id("block"), label="human", value="")
    await store.write(lambda tx: create_agent(tx, agent, blocks=[human]))
    for start in range(0, count, BATCH):
        await store.write(partial(add_users, range(start, min(start + BATCH, count))))
    await store.db.close()


def post(server, path, **body):
    return server.http.post(f"/v1{path}", json=body).raise_for_status().json()


def turn(server, n):
    post(server, f"/agents/{AGENT_ID}/messages", input="Any news?", user_id=f"user{n}")


def search(server, n):
    hits = post(server, "/messages/search", agent_id=AGENT_ID, query="parcel order", user_id=f"user{n}")
    if f"The order is {n}." not in json.dumps(hits) or len(hits) > 3:
        sys.exit(f"The search for user{n} found {hits}")


def medians(action, servers, counts, samples):
    """In milliseconds, for each server."""
    users = [random.Random(0).sample(range(count), WARM_UP + samples) for count in counts]
    times = [[] for _ in servers]
    for numbers in zip(*users, strict=True):
        for server, n, taken in zip(servers, numbers, times, strict=True):
            started = time.perf_counter()
            action(server, n)
            taken.append((time.perf_counter() - started) * 1000)
    return [statistics.median(taken[WARM_UP:]) for taken in times]


def bytes_for_readers(server, count):
    """How much the rows of the store grow when users who have never written read and search."""

    def size():
        return sum(len(str(rows)) for table, rows in all_rows(server.db).items() if table != "nodes")

    before = size()
    for user in (f"stranger{n}" for n in range(count)):
        for path in ("messages", "core-memory/blocks", "archival-memory"):
            server.http.get(f"/v1/agents/{AGENT_ID}/{path}", params={"user_id": user}).raise_for_status()
        post(server, "/messages/search", agent_id=AGENT_ID, query="parcel", user_id=user)
    return size() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--few", type=int, default=1000)
    parser.add_argument("--many", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--postgres", action="store_true", help="use a throwaway PostgreSQL server")
    options = parser.parse_args()
    counts = options.few, options.many
    if not 0 < options.samples <= min(counts) - WARM_UP:
        parser.error(f"--samples must be positive, and at least {WARM_UP} less than the number of users")
    with ExitStack() as stack:
        model, servers = stack.enter_context(ScriptedModel()), []
        for count in counts:
            home, started = Path(stack.enter_context(tempfile.TemporaryDirectory())), time.perf_counter()
            db = fresh_url() if options.postgres else str(home / "scrubjay.db")
            asyncio.run(fill(db, count))
            if options.postgres:  # as autovacuum would have, while that many users came
                shared().sql("VACUUM ANALYZE", db)
            print(f"Stored {count:,} users in {time.perf_counter() - started:.0f} s", flush=True)
            servers.append(stack.enter_context(Server(home, model.url, db=db)))
        print(f"100 users who only read added {bytes_for_readers(servers[0], 100)} bytes")
        for action in (search, turn):
            few, many = medians(action, servers, counts, options.samples)
            print(
                f"{action.__name__:6} {few:6.2f} ms with {counts[0]:,} users, {many:6.2f} ms with {counts[1]:,}:"
                f" {many / few:.2f} times (target {TARGET})"
            )


if __name__ == "__main__":
    main()
