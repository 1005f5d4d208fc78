import itertools
import os
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from scrubjay.api.app import create_app
from scrubjay.api.telemetry.observer import Observer
from scrubjay.config.telemetry import TelemetrySettings
from scrubjay.runtime import open_node
from tests.support import platforms
from tests.support.matrix import Matrix
from tests.support.server import MODEL, default_database, environment
from tests.support.synapse import running_synapse
from tests.support.waiting import until

TOKENS = {
    "TELEGRAM": platforms.Telegram.token,
    "SLACK": platforms.Slack.token,
    "SLACK_APP": platforms.Slack.app_token,
    "DISCORD": platforms.Discord.token,
    "HOOK": "hook-secret",
}


class Node:
    """A runtime in this process, with the API in front of it."""

    def __init__(self, runtime, http, cleanup):
        self.runtime, self.http, self.stop = runtime, http, cleanup.aclose

    async def call(self, method, path, body=None, **query):
        response = await self.http.request(method, f"/v1{path}", json=body, params=query)
        assert response.is_success, response.text
        return response.json()

    async def get(self, path, **query):
        return await self.call("GET", path, **query)

    async def add(self, **job):
        return await self.call("POST", "/schedules", {"name": "job", "message": "SAY done", **job})

    async def log(self, count):
        """The log of all schedules, oldest first, once it has `count` lines and all are closed."""

        async def closed():
            lines = await self.get("/schedule-runs", order="asc", limit=1000)
            return len(lines) >= count and all(line["ended_at"] for line in lines) and lines

        return await until(closed)

    async def connected(self):
        """Waits until every channel is. What was written before a channel's first connection may go unanswered."""

        async def all_are():
            return all(channel["state"] == "connected" for channel in await self.get("/channels"))

        await until(all_are)
        return self

    async def idle(self):
        """Waits until no turn runs or can start, and the outbox is empty."""

        async def nothing_left():
            query = "SELECT 1 FROM queue JOIN conversations c ON c.id = conversation_id WHERE approval_id IS NULL"
            query += " UNION ALL SELECT 1 FROM outbox WHERE due_at IS NOT NULL"
            return not await self.runtime.store.rows(query)

        await until(nothing_left)


class World:
    """A home folder, a database and a clock that stands still until the test moves it."""

    def __init__(self, home, model, cleanup):
        self.home, self.model, self._cleanup = home, model, cleanup
        self.now = datetime(2027, 1, 4, tzinfo=UTC)
        self.db, self.config, self.nodes, self.tokens = None, "", [], dict(TOKENS)
        self._numbers = itertools.count()

    async def start(self, config=None, *, file=True):
        """`config` is added to one that has the agent `jay`, whose table is still open."""
        if config is not None:
            self.config = f'[defaults]\nmodel = "{MODEL}"\n[agents.jay]\n{config}'
        # A node follows its file, so one that runs beside another gets a file of its own.
        path = self.home / f"node-{next(self._numbers)}.toml" if self.nodes else None
        (path or self.home / "scrubjay.toml").write_text(
            f"{self.config}\n[facts]\nafter_idle_seconds = 1e9\nafter_messages = 1_000_000\n"
        )
        if not file:
            path = None
            (self.home / "scrubjay.toml").unlink(missing_ok=True)
        self.db = self.db or default_database(self.home).replace(":memory:", str(self.home / "scrubjay.db"))
        cleanup = await self._cleanup.enter_async_context(AsyncExitStack())
        observer, environ = Observer(TelemetrySettings(), None), environment(self.home, self.model.url, **self.tokens)
        opening = open_node(self.db, path, environ=environ, clock=lambda: self.now, finish_hooks=[observer.run_ending])
        runtime = await cleanup.enter_async_context(opening)
        transport = httpx.ASGITransport(create_app(runtime, "admin-key", observer, os.getpid()))
        http = httpx.AsyncClient(
            transport=transport, base_url="http://localhost", headers={"authorization": "Bearer admin-key"}
        )
        await cleanup.enter_async_context(http)
        self.nodes.append(node := Node(runtime, http, cleanup))
        cleanup.callback(self.nodes.remove, node)
        return node

    async def advance(self, **delta):
        """Moves the clock, and returns when whatever came due has been fired."""
        self.now += timedelta(**delta)
        for node in self.nodes:
            node.runtime.gateway.wake()
        for node in self.nodes:
            await node.runtime.gateway.scheduler.tick()

    def channel(self, platform, keys=None):
        """The table of a channel that Ada and Bob may write to, unless `keys` say otherwise."""
        keys = f'allow_from = ["{platform.ada}", "{platform.bob}"]' if keys is None else keys
        keys += '\napp_token_env = "SLACK_APP"' if platform.kind == "slack" else ""
        self.tokens[platform.kind.upper()] = platform.token
        address = f'token_env = "{platform.kind.upper()}"\nbase_url = "{platform.url}"'
        return f"\n[channels.{platform.kind}]\n{address}\n{keys}\n"

    @property
    def prompts(self):
        """What the model was sent in each call, after the system message."""
        return ["\n".join(str(m["content"]) for m in request["messages"][1:]) for request in self.model.requests]


@pytest.fixture
async def world(tmp_path, model):
    async with AsyncExitStack() as cleanup:
        world = World(tmp_path, model, cleanup)
        yield world


@pytest.fixture
async def telegram():
    async with platforms.Telegram() as platform:
        yield platform


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with running_synapse(tmp_path_factory) as url:
        yield url


@pytest.fixture
async def matrix(synapse):
    async with Matrix(synapse) as platform:
        yield platform


@pytest.fixture
async def receiver():
    async with platforms.Receiver() as receiver:
        yield receiver


@pytest.fixture(params=[platforms.Telegram, platforms.Slack, platforms.Discord])
async def platform(request):
    async with request.param() as platform:
        yield platform
