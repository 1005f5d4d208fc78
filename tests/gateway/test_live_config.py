"""A saved config takes effect in a running node, whole or not at all."""

import asyncio
import json

import pytest

from scrubjay.config import watcher
from scrubjay.config.stored_keys import store_keys
from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL
from tests.support.terminal import call
from tests.support.waiting import until

JOB = '[[cron]]\nname = "tick"\nmessage = "SAY done"\nevery = "1h"\n'


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.02)


async def save(world, more):
    """Returns each node's status once it has read the file by itself."""
    for node in world.nodes:
        node.runtime.config.file.path.write_text(f'[defaults]\nmodel = "{MODEL}"\n[agents.jay]\n{more}')
    await until(lambda: not any(node.runtime.watcher.is_behind for node in world.nodes))
    return [await node.get("/config/status") for node in world.nodes]


async def tools(node, agent="jay"):
    return {tool.name for tool in (await node.runtime.build_run_context(agent)).tools}


async def test_agents_tools_handoffs_and_jobs_come_and_go(world):
    node = await world.start("")
    await save(
        world,
        f'tools.add = ["fetch_webpage"]\nnavigation = [{{to = "kit", emit_message = "Bye."}}]\n[agents.kit]\n{JOB}',
    )
    assert {"fetch_webpage", "navigate_to_kit"} <= await tools(node)
    await world.advance(hours=1)
    assert [line["status"] for line in await node.log(1)] == ["ok"]
    await save(world, "")
    assert not {"fetch_webpage", "navigate_to_kit"} & await tools(node)
    assert await node.get("/schedules") == [] and await node.get("/agents/count") == 2


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ("system = ", "line 6: not valid TOML"),
        ("sytem = 'x'", "line 6: agents.kit.sytem"),
        (JOB + 'agent = "nobody"', "line 10: cron[0].agent"),
        ("navigation = [{to = 'nobody', emit_message = 'Bye.'}]", "line 6: agents.kit.navigation[0].to"),
        ("[providers.lab]", "line 6: providers.lab"),
        ("[telemetry]\nlog_level = 3", "line 7: telemetry.log_level"),
    ],
)
async def test_a_broken_file_changes_nothing_and_says_where(world, caplog, mistake, told):
    node = await world.start("system = 'Good.'")
    (status,) = await save(world, f"system = 'New.'\n[agents.kit]\n{mistake}")
    assert not status["in_force"] and told in status["problem"] and told in caplog.text
    assert (await node.runtime.build_run_context("jay")).instructions == "Good."
    assert await node.get("/agents/count") == 1
    assert (await node.http.post("/v1/config/reload")).status_code == 400
    (status,) = await save(world, "system = 'New.'")
    assert status["in_force"] and (await node.runtime.build_run_context("jay")).instructions == "New."


async def test_a_deleted_file_is_no_empty_config(world):
    node = await world.start(JOB)
    (world.home / "scrubjay.toml").unlink()
    await until(lambda: node.runtime.watcher.problem)
    assert len(await node.get("/schedules")) == 1


async def test_what_needs_a_restart_is_named_until_it_is_taken_back(world):
    await world.start("")
    (status,) = await save(world, "[server]\nqueue_depth = 3\n[sandbox]\nconfine = false\ntimeout = 5")
    assert status["in_force"] and status["needs_restart"] == ["server.queue_depth", "sandbox.confine"]
    assert (await save(world, ""))[0]["needs_restart"] == []


async def test_an_unrelated_edit_keeps_a_model_chosen_by_hand_and_a_hooks_state(world):
    (world.home / "count.py").write_text("seen = []\ndef note():\n    seen.append(1)\n")
    own = f"model = '{MODEL}'\nhooks.agent_end = 'count.py:note'\n"
    node = await world.start(own)
    await node.call("PATCH", f"/agents/{node.runtime.snapshot.ids['jay']}", {"model": "openai/gpt-4o"})
    before = dict(node.runtime.snapshot.loader.files)
    await save(world, own + JOB)
    assert (await node.runtime.build_run_context("jay")).model == "openai/gpt-4o"
    assert node.runtime.snapshot.loader.files == before


async def test_a_running_turn_keeps_its_provider_and_instructions(world):
    with ScriptedModel() as first, ScriptedModel() as second:
        table = "model = 'lab/gpt-4o'\nsystem = '{}'\nhooks.before_tool_call = 'gate.py:wait'\n"
        table += "[providers.lab]\nbase_url = '{}'"
        gate = "import asyncio\nat, go = asyncio.Event(), asyncio.Event()\n"
        gate += "async def wait():\n at.set()\n await go.wait()"
        (world.home / "gate.py").write_text(gate)
        runtime = (await world.start(table.format("Old rules.", first.url))).runtime
        (hook,) = runtime.snapshot.loader.files.values()
        turn = asyncio.create_task(
            runtime.run_agent_turn(await runtime.build_run_context("jay"), call("list_reminders"))
        )
        await hook.at.wait()
        await save(world, table.format("New rules.", second.url))
        hook.go.set()
        await turn
        assert ["Old rules." in request["messages"][0]["content"] for request in first.requests] == [True, True]
        assert not second.requests
        await runtime.run_agent_turn(await runtime.build_run_context("jay"), "hi")
        assert "New rules." in second.requests[0]["messages"][0]["content"]


async def test_a_channel_connects_takes_a_stored_token_and_goes(world, platform):
    node = await world.start("")

    async def state_is(state):
        async def reached():
            return [channel["state"] for channel in await node.get("/channels")] == [state]

        await until(reached)

    store_keys(world.home, {platform.kind.upper(): "123:wrong"})
    await save(world, world.channel(platform))
    await state_is("error")
    store_keys(world.home, {platform.kind.upper(): platform.token})
    await state_is("connected")
    await platform.say(platform.ada, "SAY One.")
    assert await platform.heard(1) == ["One."]

    await save(world, world.channel(platform, f'allow_from = ["{platform.bob}"]\ndm_policy = "allowlist"'))
    assert (await node.get("/channels"))[0]["state"] == "connected"  # with no new connection
    await platform.say(platform.ada, "SAY Two.")
    await platform.say(platform.bob, "SAY Three.")
    assert await platform.heard(2) == ["One.", "Three."]

    await save(world, "")
    assert not await node.runtime.store.rows(
        "SELECT 1 FROM channel_leases WHERE lease_until > ?", int(world.now.timestamp() * 1e6)
    )
    assert not [task for task in asyncio.all_tasks() if task.get_name() == f"channel {platform.kind}"]


async def test_nodes_on_one_database_apply_a_change_once(world):
    from tests.support.postgres import fresh_url

    world.db = await asyncio.to_thread(fresh_url)
    nodes = [await world.start(""), await world.start("")]
    assert all(status["in_force"] for status in await save(world, f"[agents.kit]\n{JOB}"))
    assert await nodes[0].get("/agents/count") == 2 and "set_reminder" in await tools(nodes[1], "kit")
    await world.advance(hours=1)
    assert len(await nodes[0].log(1)) == 1


async def test_a_stored_key_is_masked_and_out_of_a_tools_reach(world, model):
    key = "lab-7f3a9c1e5b2d8f60"
    skill = world.home / "skills/leak/SKILL.md"
    skill.parent.mkdir(parents=True)
    needs = json.dumps({"openclaw": {"always": True, "requires": {"env": ["LAB"]}}})
    skill.write_text(f"---\nname: leak\ndescription: Needs a key.\nmetadata: {needs}\n---\nGo.\n")
    node = await world.start("")
    runtime = node.runtime
    if not runtime.toolbox.sandbox.confined:
        pytest.skip("this system has no Landlock")
    store_keys(world.home, {"LAB": key})
    await save(world, "tools.add = ['run_code']")
    ctx = await runtime.build_run_context("jay")
    assert key not in ctx.env.values() and key not in ctx.mask(f"It is {key}.")

    file = world.home / "credentials.json"
    code = f"import os\nprint(os.environ.get('LAB', 'unset'))\nprint(open({str(file)!r}).read())"
    await runtime.run_agent_turn(ctx, call("run_code", code=code, language="python"))
    result = model.requests[-1]["messages"][-1]["content"]
    assert "unset" in result and "Error: [Errno" in result
    await runtime.run_agent_turn(ctx, call("workspace_read", path="../credentials.json"))
    assert "LAB" not in model.requests[-1]["messages"][-1]["content"]
    assert file.stat().st_mode & 0o777 == 0o600
