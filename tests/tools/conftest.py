import pytest

from scrubjay.agents.lifecycle import create_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block
from scrubjay.domain.records import new_id
from scrubjay.domain.tools import Tool
from scrubjay.store import blocks
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store
from scrubjay.tools.direct import run_directly
from scrubjay.tools.runnable import Invocation
from scrubjay.tools.schemas.definitions import define
from scrubjay.tools.settings import ToolSettings
from scrubjay.tools.toolbox import Toolbox


class Bench:
    """A toolbox, a store and one agent, with no server around them."""

    def __init__(self, home, store, agent, settings):
        self.home, self.store, self.agent = home, store, agent
        self.workspace = home / "workspaces" / "mine"
        self.toolbox = Toolbox(home, settings)

    def invocation(self, args, **fields):
        return Invocation("call-1", args, self.store, **{"agent": self.agent, "workspace": self.workspace} | fields)

    def python(self, source, args_json_schema=None, **fields):
        spec = define(source, None, args_json_schema)
        fields |= {"parameters": spec.parameters, "source_code": source, "args_json_schema": args_json_schema}
        return self.toolbox.ready(Tool(id=new_id("tool"), name=spec.name, **fields))

    async def call(self, tool, args=None, **fields):
        ready = self.toolbox.builtins[tool] if isinstance(tool, str) else tool
        return await run_directly(ready, self.invocation(args or {}, **fields))

    async def run(self, source, args=None, **fields):
        return await self.call(self.python(source), args, **fields)

    async def memory(self):
        return {block.label: block.value for block in await blocks.of_agent(self.store, self.agent.id)}


@pytest.fixture
async def make_bench(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    store = Store(await open_database(str(home / "scrubjay.db")), "default")
    held = [
        Block(id=new_id("block"), label="human", value="Name: Ada\nCity: Oslo", limit=60),
        Block(id=new_id("block"), label="rules", value="Be kind.", read_only=True),
    ]
    agent = Agent(id=new_id("agent"), name="jay")
    agent = await store.write(lambda tx: create_agent(tx, agent, blocks=held, base_tools=False))
    made = []

    def make(**settings):
        made.append(Bench(home, store, agent, ToolSettings(**settings)))
        return made[-1]

    yield make
    for bench in made:
        await bench.toolbox.close()
    await store.db.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()
