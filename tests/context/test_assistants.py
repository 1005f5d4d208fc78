"""An agent from the terminal, the console or setup has what a declared one has."""

from importlib import import_module

import pytest

from scrubjay.agents.lifecycle import create_agent, new_block
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.records import new_id
from scrubjay.store.agents import AGENTS
from scrubjay.store.migrate import FOLDER
from tests.support.server import MODEL
from tests.support.terminal import User

REMINDERS = {"set_reminder", "list_reminders", "cancel_reminder"}
EARLIER = "I am jay, an assistant in the user's terminal. I am direct and brief, and I say so when I don't know."


def install_skill(home):
    (home / "skills/tides").mkdir(parents=True)
    (home / "skills/tides/SKILL.md").write_text("---\nname: tides\ndescription: Tide tables.\n---\nLook.\n")


async def stored(node, name, persona="", **fields):
    agent = Agent(id=new_id("agent"), name=name, model=MODEL, **fields)
    return await node.store.write(lambda tx: create_agent(tx, agent, blocks=[new_block("persona", persona)]))


async def abilities(node, name):
    ctx = await node.build_run_context(name)
    facts = node.directory.settings_of(ctx.agent).keys.profile.facts
    return {tool.name for tool in ctx.tools}, [skill.name for skill in ctx.skills.usable], facts, ctx.recall


@pytest.mark.parametrize("defaults", ["", "facts = false\nskills = false\ntools.add = ['fetch_webpage']"])
async def test_an_assistant_equals_a_declared_agent(start_runtime, tmp_path, defaults):
    install_skill(tmp_path)
    config = f"[defaults]\nmodel = '{MODEL}'\n{defaults}\n[agents.declared]\nworkspace = false"
    node = await start_runtime(config, home=tmp_path)
    await stored(node, "made", profile={"assistant": True})
    await stored(node, "plain")
    tools, skills, facts, recall = await abilities(node, "made")
    assert (tools, skills, facts, recall) == await abilities(node, "declared")
    assert tools > REMINDERS and ("tides" in skills, facts, recall > 0) == (not defaults,) * 3
    tools, *others = await abilities(node, "plain")
    assert not tools & REMINDERS and others == [[], False, 0]


async def test_the_key_is_refused_in_the_config(start_runtime):
    with pytest.raises(ConfigError, match=r"line 2: agents\.a\.assistant"):
        await start_runtime("[agents.a]\nassistant = false")


async def test_the_upgrade_finds_the_agents_of_earlier_first_starts(start_runtime):

    node = await start_runtime()
    agents = [
        await stored(node, "jay", EARLIER, profile={"timeout": 5}),
        await stored(node, "desk", "I sell kites."),
        await stored(node, "helper", EARLIER, agent_type="sleeptime_agent"),
    ]
    (file,) = FOLDER.glob("*_assistants.py")
    await node.store.write(import_module(f"scrubjay.store.migrations.{file.stem}").upgrade)
    rows = [await node.store.rows("SELECT data FROM agents WHERE id = ?", agent.id) for agent in agents]
    assert ['"assistant"' in found[0][0] for found in rows] == [True, False, False]
    assert '"timeout"' in rows[0][0][0] and await AGENTS.get(node.store, agents[0].id)


def test_a_first_start_makes_one_in_the_owners_zone(tmp_path, start_server, model):
    server = start_server(config="[defaults]\ntimezone = 'Asia/Tokyo'")
    install_skill(server.home)
    with User(tmp_path, SCRUBJAY_URL=server.url) as user:
        agent_id = user.ask("hi")["agent_id"]
    (request,) = model.requests
    assert {tool["function"]["name"] for tool in request["tools"]} > {*REMINDERS, "load_skill"}
    assert "Tide tables." in request["messages"][0]["content"]
    assert server.client.agents.retrieve(agent_id).timezone == "Asia/Tokyo"
