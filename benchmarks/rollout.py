"""Rolls a template out to many agents, and times a health check beside it.

    python -m benchmarks.rollout [--agents 3000]

It starts its own server on loopback. SCRUBJAY_TEST_DB=postgres changes the store.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server


def agent_file(days: int) -> dict:
    policy = "".join(f"Rule {number}: refunds of kind {number} take {days} days.\n" for number in range(40))
    blocks = [{"label": "policy", "value": policy, "read_only": True}, {"label": "human", "value": ""}]
    return {"agents": [{"id": "agent-0", "model": MODEL, "system": f"Version {days}.", "memory_blocks": blocks}]}


def cpu_ms(server: Server) -> float:
    """Of its main thread. Unlike the time that a check takes, this doesn't grow when the machine is busy."""
    return int(Path(f"/proc/{server.process.pid}/schedstat").read_text().split()[0]) / 1e6


def measure(server: Server, name: str, path: str, body: dict) -> None:
    waits, work, began = [], [], time.perf_counter()
    with ThreadPoolExecutor(1) as pool, httpx.Client(trust_env=False) as http:
        reply = pool.submit(server.http.post, path, json=body, timeout=3600)
        while not reply.done():
            asked, used = time.perf_counter(), cpu_ms(server)
            http.get(f"{server.url}/v1/health/").raise_for_status()
            waits.append((time.perf_counter() - asked) * 1000)
            work.append(cpu_ms(server) - used)
            time.sleep(0.005)
    seconds, report = time.perf_counter() - began, reply.result().raise_for_status().json()
    report = report.get("rollout", report)
    print(
        f"{name}: {report['updated']} updated and {report['failed']} failed in {seconds:.1f} s. {len(waits)} health"
        f" checks: median {statistics.median(waits):.0f} ms, slowest {max(waits):.0f} ms."
        f" Most CPU time that the event loop used during one: {max(work):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=3000)
    count, path = parser.parse_args().agents, "/v1/templates/desk"
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model, Server(home, model.url, fresh=True) as server:
        created = {"type": "agent_file", "name": "desk", "agent_file": agent_file(30)}
        server.http.post("/v1/templates", json=created).raise_for_status()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda _: server.http.post(f"{path}/agents", json={}).raise_for_status(), range(count)))
        server.http.patch(path, json={"agent_file_json": agent_file(14)}).raise_for_status()
        measure(server, "Dry run", f"{path}:current/rollout", {"dry_run": True})
        measure(server, "Rollout", f"{path}/save", {"migrate_agents": True})


if __name__ == "__main__":
    main()
