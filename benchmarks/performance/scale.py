"""A turn, a list page and start-up on a large store, against a store of a tenth of its size."""

import os
import shutil
import statistics
import time
import zlib
from collections import defaultdict
from functools import partial
from importlib.resources import files

from benchmarks import lists
from benchmarks.performance.client import Client, require
from benchmarks.performance.rig import TURNS_PER_AGENT, percentiles, report, take_turns
from scrubjay.domain.conversations import default_conversation_id
from scrubjay.domain.messages import new_message
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.memory.search.indexer import catch_up
from scrubjay.store import messages
from scrubjay.store.agents import AGENTS
from scrubjay.store.connect import open_database
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Store

IN_CONTEXT = 40
BULK_LOADING = (  # for the connection that fills a store, not for the server
    "PRAGMA cache_size=-2000000; PRAGMA temp_store=MEMORY; PRAGMA synchronous=OFF; PRAGMA wal_autocheckpoint=100000"
)


def _schema_mark():
    migrations = sorted((files("scrubjay.store") / "migrations").iterdir(), key=lambda file: file.name)
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in migrations if file.is_file())):08x}"


async def _as_after_compaction(tx):
    """Leaves the talker a summary and a few messages, whatever an earlier measurement said to it."""
    talker = await AGENTS.first(tx, "name = ?", "talker")
    conversation = await CONVERSATIONS.lock(tx, default_conversation_id(talker.id))
    await messages.evict(tx, conversation, [message.id for message in await messages.in_window(tx, conversation.id)])
    owner = {"agent_id": talker.id, "conversation_id": conversation.id}
    kept = [new_message("assistant" if n % 2 else "user", f"Recent remark {n}.", **owner) for n in range(IN_CONTEXT)]
    await messages.append(tx, conversation, [*kept, new_message("summary", "Much was said. " * 50, **owner)])
    return talker.id


async def _fill(store, agents):
    talker = await AGENTS.first(store, "name = ?", "talker")
    for first in range(0, agents, lists.BATCH):
        await store.write(partial(lists.add_agents, numbers=range(agents)[first : first + lists.BATCH]))
    for first in range(0, agents * 10, lists.BATCH):
        numbers = range(agents * 10)[first : first + lists.BATCH]
        await store.write(partial(lists.add_history, agent_id=talker.id, numbers=numbers))


async def _prepare(stores, agents):
    """Returns a home folder and its talker. A filled store is used again for as long as the schema is the same."""
    home, started = stores / f"{agents}-agents-{_schema_mark()}", time.perf_counter()
    if empty := not (home / "filled").exists():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        await lists.fill(home / "scrubjay.db", 0, 0)
    store = Store(await open_database(str(home / "scrubjay.db")), DEFAULT_PROJECT)
    store.db.writer.execute(BULK_LOADING).fetchall()
    if empty:
        await _fill(store, agents)
    talker = await store.write(_as_after_compaction)
    await catch_up(store, None)  # or the server would be indexing while it is measured
    await store.db.close()
    os.sync()
    (home / "filled").touch()
    report(f"{home.name} was ready after {time.perf_counter() - started:.0f} s")
    return home, talker


async def _page(client, path, length):
    require(len(await client.call("GET", path)) == length, f"{path} gave a page of another length")


async def _actions(client, talker):
    return {
        "turn_of_the_large_agent": partial(client.turn, talker, "hello", "echo: hello"),
        "turn_of_a_new_agent": partial(client.turn, await client.new_agent(), "hello", "echo: hello"),
        "page_of_agents": partial(_page, client, "/v1/agents/?limit=50&order=asc", 50),
        "page_of_messages": partial(_page, client, f"/v1/agents/{talker}/messages?limit=100", 100),
    }


async def scale(rig):
    stores, agents = rig.options.stores or rig.folder(), rig.options.sized(100_000)
    homes = {size: await _prepare(stores, count) for size, count in {"tenth": agents // 10, "full": agents}.items()}
    starts, actions = defaultdict(list), defaultdict(dict)
    for _ in range(5):
        for size, (home, _) in homes.items():
            with rig.inner() as inner:
                starts[size].append(inner.scrubjay(home, embedder=False).start_seconds)
    for size, (home, talker) in homes.items():
        client = rig.enter_context(Client(rig.scrubjay(home, embedder=False).url))
        for case, action in (await _actions(client, talker)).items():
            actions[case][size] = action
    cases = {"start": {size: round(statistics.median(times) * 1000, 1) for size, times in starts.items()}}
    for case, pair in actions.items():
        await take_turns(pair, 3)
        samples = await take_turns(pair, 2 * TURNS_PER_AGENT)
        cases[case] = {size: percentiles(times)["p50_ms"] for size, times in samples.items()}
    file_mib = round((homes["full"][0] / "scrubjay.db").stat().st_size / 2**20)
    return {"agents": agents, "messages": agents * 10, "file_mib": file_mib, "median_ms": cases}
