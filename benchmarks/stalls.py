"""Runs each heavy operation, and times health checks and turns beside it.

    python -m benchmarks.stalls [--scale 1 --scale 10] [import chats users passages upload rollout first-use]

At scale 1 it has 20,000 messages, 1,000 users, 1,000 passages, 300 agents and a file of 2 MB. Each group gets its own
server on loopback. SCRUBJAY_TEST_DB=postgres changes the store. Each result goes to stderr as it comes, and a table in
Markdown to stdout at the end, with a figure for each scale in every cell.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.processes import memory_mib
from tests.support import large
from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server

COLUMNS = ("Takes, s", "Slowest health check, ms", "Most CPU of the loop, ms", "Slowest turn, ms", "Peak memory, MiB")
JSON = {"content-type": "application/json"}


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


class Bench:
    def __init__(self, server: Server, scale: float) -> None:
        self.server, self.scale, self.pid = server, scale, server.process.pid
        self.results: dict[str, tuple[str, ...]] = {}
        server.http.timeout = 3600
        self.bystander = self.new_agent(message_buffer_autoclear=True)

    def count(self, usual: int) -> int:
        return round(usual * self.scale)

    def send(self, method: str, path: str, **options) -> httpx.Response:
        return self.server.http.request(method, path, **options).raise_for_status()

    def new_agent(self, **fields) -> str:
        return self.send("POST", "/v1/agents/", json={"model": MODEL, **fields}).json()["id"]

    def loop_ms(self) -> float:
        """The CPU time of the event loop's thread. Unlike a wait, it doesn't grow when the machine is busy."""
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e6

    def turn(self, http: httpx.Client) -> None:
        http.post(f"/v1/agents/{self.bystander}/messages", json={"input": "Hello."}).raise_for_status()

    def probe(self, until, ask, pause: float) -> tuple[float, float]:
        """The longest wait, and the most that the loop worked between two answers."""
        slowest = most = 0.0
        with httpx.Client(base_url=self.server.url, trust_env=False, verify=False, timeout=3600) as http:
            used = self.loop_ms()
            while True:
                asked = time.perf_counter()
                ask(http)
                slowest = max(slowest, (time.perf_counter() - asked) * 1000)
                most, used = max(most, (now := self.loop_ms()) - used), now
                if until.done():
                    return slowest, most
                time.sleep(pause)

    def watch(self, name: str, operation, *, turns: bool = True):
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # resets the peak
        with ThreadPoolExecutor(3) as pool:
            began = time.perf_counter()
            running = pool.submit(lambda: (time.sleep(0.02), operation(), time.perf_counter() - began - 0.02))
            turning = turns and pool.submit(self.probe, running, self.turn, 0.1)
            slowest, most = self.probe(running, lambda http: http.get("/v1/health/").raise_for_status(), 0.01)
        _, result, seconds = running.result()
        turn = f"{turning.result()[0]:,.0f}" if turning else ""
        peak = memory_mib(self.pid, "VmHWM", children=False)
        self.results[name] = (f"{seconds:.1f}", f"{slowest:,.0f}", f"{most:,.0f}", turn, f"{peak:,.0f}")
        print(row(f"{name}, at scale {self.scale:g}", *self.results[name]), file=sys.stderr)
        return result

    def measure(self, name: str, method: str, path: str, **options) -> httpx.Response:
        if "json" in options:  # encoded first, or this process would hold up its own checks
            options |= {"content": json.dumps(options.pop("json")).encode(), "headers": JSON}
        return self.watch(name, lambda: self.send(method, path, **options))

    def import_file(self, name: str, document: dict) -> str:
        file = json.dumps(document).encode()
        document.clear()
        return self.measure(name, "POST", "/v1/agents/import", files={"file": file}).json()["agent_ids"][0]


def agent_file(bench: Bench) -> None:
    agent = bench.import_file("Import an agent file", large.agent_file(bench.count(20_000)))
    path, search = f"/v1/agents/{agent}", "/v1/messages/search"
    bench.measure("The first search after that", "POST", search, json={"agent_id": agent, "query": large.WORDS[900]})
    query = " ".join(large.WORDS)[:4000]
    bench.measure("A query of 4,000 characters", "POST", search, json={"agent_id": agent, "query": query})
    page = bench.measure("List messages with `limit=1000000`", "GET", f"{path}/messages?order=asc&limit=1000000").json()
    bench.measure("Export the agent", "GET", f"{path}/export")
    if not bench.server.db.startswith("postgres"):
        bench.watch("Back up", lambda: back_up(bench.server))
    bench.measure("Forget a message", "POST", "/v1/forget", json={"id": page[5]["id"]})
    bench.measure("Fork", "POST", "/v1/conversations/default/fork", params={"agent_id": agent})
    bench.measure("Reset", "PATCH", f"{path}/reset-messages", json={})
    bench.measure("Delete the agent", "DELETE", path)


def back_up(server: Server) -> None:
    server.run("backup", str(server.home / "backup.db"), "--db", server.db).check_returncode()


def chats(bench: Bench) -> None:
    count, path = bench.count(20_000), f"/v1/agents/{bench.new_agent()}/import-chats"
    body = json.dumps({"conversations": large.chats(count // 200, 200), "user_id": "ada"}).encode()
    bench.measure("Import chats in one request", "POST", path, content=body, headers=JSON)
    bench.measure("Export their user", "GET", "/v1/users/ada/export")
    bench.measure("Erase their user", "DELETE", "/v1/users/ada")


def users(bench: Bench) -> None:
    agent = bench.import_file("Import an agent with many users", large.agent_file(2, users=bench.count(1000)))
    bench.measure("Export that agent", "GET", f"/v1/agents/{agent}/export")
    bench.measure("Delete that agent", "DELETE", f"/v1/agents/{agent}")


def passages(bench: Bench) -> None:
    count, rng = bench.count(1000), random.Random(1)
    path = "/v1/archives/" + bench.send("POST", "/v1/archives/", json={"name": "notes"}).json()["id"]
    texts = [" ".join(rng.sample(large.WORDS, 100)) for _ in range(count - count // 10)]
    given = [{"text": text} for text in (*texts, *(f"{text} again" for text in texts[: count // 10]))]
    bench.measure("Add half the passages at once", "POST", f"{path}/passages/batch", json={"passages": given[::2]})
    bench.send("POST", f"{path}/passages/batch", json={"passages": given[1::2]})
    found = bench.measure("Scan the passages for duplicates", "GET", f"{path}/duplicates").json()
    assert len(found) == count // 10
    bench.measure("Delete the archive", "DELETE", path)


def upload(bench: Bench) -> None:
    rng = random.Random(1)
    text = "".join(large.sentence(rng) + "\n" for _ in range(bench.count(14_000)))[: bench.count(2_000_000)].encode()
    path = "/v1/folders/" + bench.send("POST", "/v1/folders/", json={"name": "library"}).json()["id"]

    def upload_and_wait() -> None:
        id = bench.send("POST", f"{path}/upload", files={"file": ("book.txt", text)}).json()["id"]
        while (status := bench.send("GET", f"{path}/files/{id}").json()["processing_status"]) != "completed":
            assert status != "error"
            time.sleep(0.2)

    bench.watch("Upload and index the file", upload_and_wait)
    bench.measure("Delete the folder", "DELETE", path)


def template(days: int) -> dict:
    policy = "".join(f"Rule {number}: refunds of kind {number} take {days} days.\n" for number in range(40))
    blocks = [{"label": "policy", "value": policy, "read_only": True}, {"label": "human", "value": ""}]
    return {"agents": [{"id": "agent-0", "model": MODEL, "system": f"Version {days}.", "memory_blocks": blocks}]}


def rollout(bench: Bench) -> None:
    count, path = bench.count(300), "/v1/templates/desk"
    bench.send("POST", "/v1/templates", json={"type": "agent_file", "name": "desk", "agent_file": template(30)})
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: bench.send("POST", f"{path}/agents", json={}), range(count)))
    bench.send("PATCH", path, json={"agent_file_json": template(14)})
    saved = bench.measure("Roll a template out", "POST", f"{path}/save", json={"migrate_agents": True})
    assert saved.json()["rollout"]["updated"] == count
    bench.measure("List agents with `limit=1000000`", "GET", "/v1/agents/?limit=1000000")


def first_use(bench: Bench) -> None:
    """Each loads a library."""
    bench.watch("The first turn", lambda: bench.turn(bench.server.http), turns=False)
    bench.measure("The OpenAPI page", "GET", "/openapi.json")
    bench.measure("The first metrics", "GET", "/metrics")
    bench.measure("The console's first page", "GET", "/")
    bench.measure("The first read of the config", "GET", "/v1/config")
    source = 'def add(a: int) -> int:\n    """Adds one.\n\n    Args:\n        a: A number.\n    """\n    return a + 1\n'
    bench.measure("The first tool", "POST", "/v1/tools/", json={"source_code": source})
    search = {"agent_id": bench.bystander, "query": "hello"}
    bench.measure("The first search of all", "POST", "/v1/messages/search", json=search)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    accept = {"accept": "application/json, text/event-stream"}
    path = f"/mcp?agent={bench.bystander}"
    bench.watch("The first MCP request", lambda: bench.send("POST", path, json=listing, headers=accept))


GROUPS = {
    "import": agent_file,
    **{group.__name__: group for group in (chats, users, passages, upload, rollout)},
    "first-use": first_use,
}


def run(group: str, scale: float) -> dict[str, tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model, Server(home, model.url, fresh=True) as server:
        bench = Bench(server, scale)
        if group != "first-use":
            bench.turn(server.http)
        GROUPS[group](bench)
        return bench.results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, action="append", help="default: 1")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"There is no group {unknown.pop()}.")
    scales, table = arguments.scale or [1], defaultdict(list)
    for group in arguments.groups or GROUPS:
        for scale in scales[:1] if group == "first-use" else scales:  # which has no size
            for name, figures in run(group, scale).items():
                table[name].append(figures)
    print(row("Operation", *COLUMNS), row(*["---"] * (len(COLUMNS) + 1)), sep="\n")
    for name, results in table.items():
        print(row(name, *map(" / ".join, zip(*results, strict=True))))


if __name__ == "__main__":
    main()
