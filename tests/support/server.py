"""A real `scrubjay serve` process with a home folder of its own."""

import asyncio
import atexit
import json
import os
import re
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

import httpx

from tests.support.fork_server import run_to_end, spawn, spawn_fresh
from tests.support.waiting import wait_for

MODEL = "openai/gpt-4o-mini"
_PASSED_ON = ("PATH", "LANG", "TMPDIR", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SYSTEMROOT")
CACHE = Path(tempfile.gettempdir(), f"scrubjay-tests-cache-{os.getuid()}")  # so genai-prices is exported only once


def environment(home, model_url=None, **more):
    """Nothing of the developer's own set-up gets in, so no test can reach a live provider."""
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env |= {"HOME": str(home), "SCRUBJAY_HOME": str(home), "SCRUBJAY_SECRET_KEY": "for tests", "HF_HUB_OFFLINE": "1"}
    own = Path(more.get("HOME") or home, ".cache")  # a model that one test fetches must not appear in another
    env |= {"HF_HOME": str(own / "huggingface"), "SCRUBJAY_MODEL_DIR": str(own / "scrubjay/models")}
    env |= {"XDG_CACHE_HOME": str(CACHE), "TZ": "UTC"}
    if model_url:
        env |= {"OPENAI_API_KEY": "scripted", "OPENAI_BASE_URL": model_url}
    return {name: value for name, value in (env | more).items() if value is not None}


def with_test_defaults(config):
    """Unless the config speaks of them, the local embedder is off, as it can't be fetched here, and facts are extracted
    only on request, so that no model call comes at an unforeseen time.
    """
    if "[facts]" not in config:
        config += "\n[facts]\nafter_messages = 1_000_000\nafter_idle_seconds = 1e9\n"
    return config if "search" in config else f"{config}\n[search]\nlocal_embedder = false\n"


@cache
def _migrated_file():
    from scrubjay.store.connect import open_database

    async def migrate():
        await (await open_database(str(path))).close()

    path = Path(tempfile.mkdtemp(prefix="scrubjay-template-"), "scrubjay.db")
    atexit.register(shutil.rmtree, path.parent)
    with ThreadPoolExecutor() as thread:  # the caller's may have a running event loop
        thread.submit(asyncio.run, migrate()).result()
    return path


def default_database(home):
    """A file, unless SCRUBJAY_TEST_DB is `memory` or `postgres`. A new one is a copy that has its tables already."""
    kind = os.environ.get("SCRUBJAY_TEST_DB")
    if kind == "postgres":
        from tests.support.postgres import migrated_url

        return migrated_url()
    if kind == "memory":
        return ":memory:"
    if not (path := Path(home) / "scrubjay.db").exists():
        shutil.copy(_migrated_file(), path)
    return str(path)


class Server:
    """`config` is the text of scrubjay.toml. `env` adds variables, or removes those set to None.

    It is forked with its imports done. With `fresh` it gets a new interpreter, as a user's server does.
    """

    running = set()

    def __init__(self, home, model_url=None, *, config="", db=None, env=None, args=(), fresh=False):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        if config or not (self.home / "scrubjay.toml").exists():
            (self.home / "scrubjay.toml").write_text(with_test_defaults(config))
        self.db = str(db or default_database(home))
        self.env = environment(home, model_url, **(env or {}))
        self.args, self.port, self.process = list(args), 0, None
        self._spawn = spawn_fresh if fresh else spawn

    def start(self, launcher=("-m", "scrubjay"), **env):
        """After a first start the port stays the same, so clients keep working."""
        notice = self.home / "server.json"
        notice.unlink(missing_ok=True)
        arguments = [*launcher, "serve", "--port", str(self.port), "--db", self.db, *self.args]
        with (self.home / "server.log").open("ab") as log:
            self.process = self._spawn(arguments, self.env | env, log)
        wait_for(lambda: notice.exists() or self.process.poll() is not None)
        if notice.exists():
            self.running.add(self)
            self.port = int(json.loads(notice.read_text())["url"].rpartition(":")[2])
        else:  # only a server that was meant to die may be gone already
            assert self.process.returncode == -signal.SIGKILL, self.log
        return self

    def stop(self, how=signal.SIGTERM):
        self.running.discard(self)
        if self.process.poll() is None:
            self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        return self.start()

    def cancel_runs(self):
        """Cancels every unfinished run, in the default project and in those that have a key."""

        def none_left():
            metrics = self.http.get("/metrics").raise_for_status().text
            if not re.search(r"^scrubjay_runs_(running|waiting) [1-9]", metrics, re.MULTILINE):
                return True
            for project in {"default", *(key["project"] for key in self.http.get("/v1/keys/").json())}:
                headers = {"x-scrubjay-project": project}
                for run in self.http.get("/v1/runs/active", headers=headers).json():
                    path = f"/v1/agents/{run['agent_id']}/messages/cancel"
                    self.http.post(path, json={"run_ids": [run["id"]]}, headers=headers)
            return False

        wait_for(none_left)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return (self.home / "server.log").read_text()

    @cached_property
    def client(self):
        """The official SDK, without its own retries."""
        from letta_client import DefaultHttpxClient, Letta

        http = DefaultHttpxClient(verify=False)  # there is no TLS, and loading the certificates takes 50 ms
        return Letta(base_url=self.url, api_key=self.env.get("SCRUBJAY_API_KEY"), max_retries=0, http_client=http)

    @cached_property
    def http(self):
        key = self.env.get("SCRUBJAY_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    def run(self, *args, input="", **options):
        """Runs `scrubjay ARGS` as a client of this server."""
        done = run_to_end(["-m", "scrubjay", *map(str, args)], self.env, input=input.encode(), **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
