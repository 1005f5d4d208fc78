"""What schedules cost a server that has nothing to do: python benchmarks/idle_schedules.py [--schedules N] [--db URL]

Adds the schedules over HTTP, restarts the server and reads its CPU time from /proc, so it needs Linux.
"""

import argparse
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

CLIENTS = 8


@contextmanager
def serving(home: Path, db: str) -> Iterator[tuple[int, int]]:
    """The server's process id and port."""
    notice, began = home / "server.json", time.perf_counter()
    command = [sys.executable, "-m", "scrubjay", "serve", "--port", "0", "--db", db]
    with subprocess.Popen(command, env={"SCRUBJAY_HOME": str(home), "HOME": str(home)}) as server:
        try:
            while not notice.exists():
                if server.poll() is not None:
                    sys.exit("The server did not start.")
                time.sleep(0.01)
            print(f"started in {time.perf_counter() - began:.2f} s")
            yield server.pid, int(json.loads(notice.read_text())["url"].rpartition(":")[2])
        finally:
            server.terminate()


def job(number: int) -> dict[str, str]:
    """Of all three kinds, and none due within hours."""
    hour = (datetime.now(UTC).hour + 3 + number % 18) % 24
    kinds = [{"cron": f"{number % 60} {hour} * * *", "tz": "UTC"}, {"every": "12h"}, {"at": "2999-01-01T09:00Z"}]
    return {"name": f"job{number}", "message": "Check in.", **kinds[number % 3]}


def add(port: int, numbers: range) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for number in numbers:
            connection.request("POST", "/v1/schedules", json.dumps(job(number)), {"Content-Type": "application/json"})
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, body


def cpu_seconds(pid: int) -> float:
    """Of all its threads, by the scheduler's own count, which is finer than clock ticks."""
    return sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def report(label: str, pid: int, seconds: float) -> None:
    time.sleep(2)
    before = cpu_seconds(pid)
    time.sleep(seconds)
    share = (cpu_seconds(pid) - before) / seconds
    memory = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    print(f"{label}: {share:.3%} of a core over {seconds:g} s, {memory:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--db", help="an empty database (default: a new SQLite file)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        db = args.db or str(home / "scrubjay.db")
        (home / "scrubjay.toml").write_text("[agents.idle]\n")
        with serving(home, db) as (pid, port), ThreadPoolExecutor(CLIENTS) as pool:
            report("no schedules", pid, args.seconds)
            list(pool.map(lambda first: add(port, range(first, args.schedules, CLIENTS)), range(CLIENTS)))
        with serving(home, db) as (pid, _):
            report(f"{args.schedules:,} schedules", pid, args.seconds)


if __name__ == "__main__":
    main()
