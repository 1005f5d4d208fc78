import os

import pytest

from scrubjay.agents.declared import declare_agents, declared_ids
from scrubjay.agents.lifecycle import create_agent
from scrubjay.config.file import load_config
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.context.workspaces import Workspaces
from scrubjay.domain.agents import Agent
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.runs import ContextRequest
from scrubjay.models.catalog import Models
from scrubjay.models.providers import Provider
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store
from scrubjay.tools.runnable import Invocation
from scrubjay.tools.settings import ToolSettings
from scrubjay.tools.toolbox import Toolbox
from tests.support.server import CACHE


class Site:
    """A config folder, a home and a store, with no engine. Its providers list their models, so none is ever asked."""

    def __init__(self, root, store):
        self.root, self.home, self.store = root, root / "home", store
        self.home.mkdir()
        provider = Provider(base_url="http://lab.invalid/v1", models=("first",), context_windows={"small": 4000})
        self.models = Models({"lab": provider, "other": provider}, self.home, {})
        self.toolbox = Toolbox(self.home, ToolSettings())
        self.now = 0.0

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def skill(self, folder, name, header="", body="The steps."):
        return self.write(f"{folder}/{name}/SKILL.md", f"---\ndescription: From {folder}.\n{header}\n---\n{body}\n")

    async def start(self, toml="", tool_sources=()):
        config = load_config(self.write("scrubjay.toml", toml), self.home)
        self.snapshot = ConfigSnapshot(
            config, await declared_ids(self.store, config.agent_names), self.home, os.environ
        )
        self.contexts = ContextBuilder(lambda: self.snapshot, self.models, self.toolbox, tool_sources)
        self.directory = AgentDirectory(lambda: self.snapshot)
        self.model_names = ModelNames(lambda: self.snapshot, self.models)
        self.workspaces = Workspaces(lambda: self.snapshot)
        self.snapshot.disk.clock = lambda: self.now
        await self.toolbox.install_builtins(self.store)
        await self.store.write(lambda tx: declare_agents(tx, self.snapshot))

    async def create(self, name="plain", **fields):
        agent = Agent(id=new_id("agent"), name=name, **fields)
        return await self.store.write(lambda tx: create_agent(tx, agent))

    async def build(self, agent="a", wait=1.0, **request):
        self.now += wait
        return await self.contexts.build(self.store, ContextRequest(agent, **request))

    async def call(self, ctx, tool, /, **args):
        ready = next(each for each in ctx.tools if each.name == tool)
        return await ready.run(
            Invocation(
                "call",
                args,
                self.store,
                ctx.agent,
                workspace=ctx.workspace,
                env=ctx.env,
                shared_workspace=ctx.shared_workspace,
            )
        )


@pytest.fixture
async def site(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(CACHE))
    db = await open_database(":memory:")
    site = Site(tmp_path, Store(db, DEFAULT_PROJECT))
    yield site
    await site.toolbox.close()
    await site.models.close()
    await db.close()
