"""Start-up and memory: of an idle server, of one with many open streams, and of one that has worked for long."""

import asyncio
import itertools
import random
import statistics
import time
from contextlib import closing

import apsw

from benchmarks.performance.client import Client, Failed
from benchmarks.performance.rig import Meter, percentiles, report
from benchmarks.processes import family, memory_mib

MODEL_SECONDS = 2
CHILDREN_PATIENCE_SECONDS = 45


async def start(rig):
    home, seconds = rig.folder(), []
    for _ in range(5):
        with rig.inner() as inner:
            seconds.append(inner.scrubjay(home).start_seconds)
    server = rig.scrubjay(home)
    await asyncio.sleep(2)
    figures = {"first_start_s": round(seconds[0], 3), "start_s": round(statistics.median(seconds[1:]), 3)}
    figures["idle_mib"] = memory_mib(server.pid)
    with Client(server.url) as client:
        agent, started = await client.new_agent(), time.perf_counter()
        await client.turn(agent, "hello", "echo: hello")
        figures["first_turn_ms"] = round((time.perf_counter() - started) * 1000, 1)
        await client.call("POST", f"/v1/agents/{agent}/archival-memory", {"text": "Ada likes tea."})
    # The passage wakes the embedder, a child process that ends when it has had nothing to do for a while.
    peak, started = 0, time.perf_counter()
    while (waited := time.perf_counter() - started) < 6 or (
        len(family(server.pid)) > 1 and waited < CHILDREN_PATIENCE_SECONDS
    ):
        peak = max(peak, memory_mib(server.pid))
        await asyncio.sleep(0.25)
    return figures | {"peak_after_a_turn_mib": peak, "idle_after_a_turn_mib": memory_mib(server.pid)}


async def _wave(server, model, agents, spread):
    """Times count from when a stream was due, so a client that falls behind can't hide a slow server."""
    added, errors, changes = [], [], []

    async def one(agent, client, due):
        await asyncio.sleep(due - time.perf_counter())
        try:
            with client:
                await client.stream(agent, f"SLEEP {MODEL_SECONDS}\nSAY all is well", "all is well")
            added.append(time.perf_counter() - due - MODEL_SECONDS)
            changes.extend([(client.answered_at, 1), (time.perf_counter(), -1)])
        except (Failed, OSError) as error:
            errors.append(repr(error))

    clients = [Client(server.url) for _ in agents]
    for client in () if spread else clients:
        await client.fetch("GET", "/v1/health/")
    first = time.perf_counter() + 0.2
    dues = [first + spread * n / len(agents) for n in range(len(agents))]
    with Meter(server, model) as meter:
        await asyncio.gather(*map(one, agents, clients, dues))
    return {
        **percentiles(added or [0], (50, 99)),
        **meter.per(len(agents)),
        "most_open": max(itertools.accumulate(change for _, change in sorted(changes)), default=0),
        "errors": len(errors),
        "first_error": next(iter(errors), None),
        "peak_mib": memory_mib(server.pid, "VmHWM"),
    }


async def streams(rig):
    """`spread` connects at the lowest even rate that has all open at once. `burst` connects first, then all send."""
    results, evenly = {}, MODEL_SECONDS * 0.99
    shapes = {"spread": (2000, evenly), "burst": (2000, 0), "quarter": (500, evenly)}
    for name in ("floor", "scrubjay"):
        for shape, (count, spread) in shapes.items():
            with rig.inner() as inner:
                server = getattr(inner, name)()
                with Client(server.url) as client:
                    agents = [await client.new_agent() for _ in range(rig.options.sized(count))]
                    await client.stream(agents[0], "hello", "echo: hello")
                results.setdefault(name, {})[shape] = figures = await _wave(server, rig.model, agents, spread)
                report(name, shape, figures)
    return results


def _stored_bytes(server):
    """Pages in use, wherever they are: the write-ahead log is of a bounded size."""
    with closing(apsw.Connection(str(server.home / "scrubjay.db"), apsw.SQLITE_OPEN_READONLY)) as file:
        return (file.pragma("page_count") - file.pragma("freelist_count")) * file.pragma("page_size")


async def endurance(rig):
    """Agents with a small window talk on through many compactions. Figures are taken after each tenth."""
    server, choice, each = rig.scrubjay(), random.Random(1), rig.options.sized(100_000) // 10
    words = ["".join(choice.choices("etaoinshrdlucmfw", k=choice.randint(2, 8))) for _ in range(5000)]
    said = prompted = 0

    async def talk(agent, work):
        nonlocal said, prompted
        with Client(server.url) as client:
            for _ in work:
                remark, answer = (" ".join(choice.choices(words, k=count)) for count in (10, 25))
                reply = await client.turn(agent, text := f"{remark}\nSAY {answer}", answer)
                said += len(text) + len(answer)
                prompted += reply["usage"]["prompt_tokens"] * 4  # the scripted model counts four bytes as a token

    with Client(server.url) as client:
        agents = [await client.new_agent(context_window_limit=4000) for _ in range(32)]
    tenths, stored = [], _stored_bytes(server)
    for number in range(1, 11):
        work, before, said, prompted = iter(range(each)), stored, 0, 0
        with Meter(server, rig.model) as meter:
            await asyncio.gather(*(talk(agent, work) for agent in agents))
        stored = _stored_bytes(server)
        sizes = {"stored": stored - before, "said": said, "prompt": prompted}
        tenths.append(
            {
                "turns": number * each,
                "turns_per_s": round(each / meter.seconds, 1),
                "server_mib": memory_mib(server.pid, children=False),
                "with_children_mib": memory_mib(server.pid),
                **{f"{name}_bytes_per_turn": round(size / each) for name, size in sizes.items()},
                **meter.per(each),
            }
        )
        report(tenths[-1])
    return {"tenths": tenths, "table_bytes_per_turn": _by_table(server, each * 10)}


def _by_table(server, turns):
    query = (
        "SELECT tbl_name, sum(pgsize) FROM dbstat('main', 1) JOIN sqlite_schema USING (name) GROUP BY 1 ORDER BY 2 DESC"
    )
    with closing(apsw.Connection(str(server.home / "scrubjay.db"), apsw.SQLITE_OPEN_READONLY)) as file:
        return {table: round(size / turns) for table, size in file.execute(query).fetchall()[:8]}
