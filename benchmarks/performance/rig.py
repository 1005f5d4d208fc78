"""Starts what is measured, and counts the time and CPU that it takes."""

import http.client
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import cpu_seconds, free_port
from tests.support import scripted_model
from tests.support.server import environment

ROOT = Path(__file__).resolve().parents[2]
TURNS_PER_AGENT = 30  # a turn's cost depends on the history, so a fast server mustn't get a much longer one


@dataclass
class Target:
    url: str
    pid: int | None = None
    home: Path | None = None
    start_seconds: float | None = None


class Rig(ExitStack):
    """What it starts is on loopback, in a new folder, and ends with it."""

    def __init__(self, options):
        super().__init__()
        self.options, self._model = options, None

    def folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="scrubjay-bench-", dir=self.options.folder)))

    def _start(self, arguments, env, ready, home=None):
        return self._run([sys.executable, *arguments], env, ready, home, ROOT)

    def program(self, arguments, env, folder):
        """Another server, which runs in that folder."""
        return self._run(arguments, env, _listens, folder, folder)

    def _run(self, arguments, env, ready, home, folder):
        """`{port}` in an argument is a free one."""
        port, started = free_port(), time.perf_counter()
        command = [str(argument).replace("{port}", str(port)) for argument in arguments]
        log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = self.enter_context(subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log))
        self.callback(process.terminate)
        while process.poll() is None and time.perf_counter() < started + 120:
            with suppress(ConnectionError):
                ready(port)
                return Target(f"http://127.0.0.1:{port}", process.pid, home, time.perf_counter() - started)
            time.sleep(0.005)
        log.seek(0)
        raise RuntimeError(f"{command} didn't start: {log.read().decode()[-2000:]}")

    @property
    def model(self):
        """Its `url` lacks the `/v1`."""
        if self._model is None:
            self._model = self._start(["-P", scripted_model.__file__, "--port", "{port}"], None, _listens)
        return self._model

    def use_model(self, url, pid):
        self._model = Target(url.rstrip("/").removesuffix("/v1"), pid)

    def environment(self, home, embedder=True):
        """Default settings. The local embedder runs if its model has been downloaded before."""
        if not (embedder and self.options.embedder):
            (home / "scrubjay.toml").write_text("[search]\nlocal_embedder = false\n")
        cache = os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")
        return environment(home, f"{self.model.url}/v1", HF_HOME=cache, SCRUBJAY_SECRET_KEY=None)

    def scrubjay(self, home=None, embedder=True):
        home = home or self.folder()
        arguments = ["-m", "scrubjay", "serve", "--port", "{port}"]
        return self._start(arguments, self.environment(home, embedder), _is_healthy, home)

    def floor(self):
        arguments = ["-m", "benchmarks.performance.floor", "{port}", f"{self.model.url}/v1", self.folder() / "floor.db"]
        return self._start(arguments, None, _listens)

    def inner(self):
        """A rig with the same model, for what should end sooner."""
        rig = Rig(self.options)
        rig._model = self.model
        return rig


def _listens(port):
    socket.create_connection(("127.0.0.1", port)).close()


def _is_healthy(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", "/v1/health/")
        if connection.getresponse().status != 200:
            raise ConnectionError
    finally:
        connection.close()


def percentiles(seconds, ranks=(50, 95)):
    ordered = sorted(seconds)
    figures = {f"p{rank}_ms": round(ordered[math.ceil(len(ordered) * rank / 100) - 1] * 1000, 2) for rank in ranks}
    return {"n": len(ordered), **figures}


class Meter:
    """Adds up wall time and the CPU time of the server, the model and this client, over each `with`."""

    def __init__(self, server, model):
        self._server, self._model, self._totals = server.pid, model.pid, [0.0] * 5

    def _add(self, sign):
        own, whole = (self._server and cpu_seconds(self._server, children) for children in (False, True))
        now = [time.perf_counter(), time.process_time(), self._model and cpu_seconds(self._model), own, whole]
        self._totals = [total + sign * (value or 0) for total, value in zip(self._totals, now, strict=True)]

    def __enter__(self):
        self._add(-1)
        return self

    def __exit__(self, *exception):
        self._add(1)

    @property
    def seconds(self):
        return self._totals[0]

    def per(self, count):
        """Shares are of one core."""
        wall, client, model, own, whole = self._totals
        figures = {"client_cpu_share": client / wall}
        if self._model:
            figures |= {"model_cpu_share": model / wall}
        if self._server:
            figures |= {"cpu_ms": own * 1000 / count, "children_cpu_ms": max(0, whole - own) * 1000 / count}
        return {name: round(value, 2) for name, value in figures.items()}


async def take_turns(actions, count):
    """Times each action `count` times, in rotation, so that a busy moment of the machine falls on all alike."""
    samples = {name: [] for name in actions}
    for _ in range(count):
        for name, action in actions.items():
            started = time.perf_counter()
            await action()
            samples[name].append(time.perf_counter() - started)
    return samples


def report(*words):
    print(*words, file=sys.stderr, flush=True)
