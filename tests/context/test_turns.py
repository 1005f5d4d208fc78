"""The context as the model, the SDK and the command line see it."""

import asyncio
import json
import subprocess
import sys

import pytest
from letta_client import BadRequestError, UnprocessableEntityError

from scrubjay.agents.lifecycle import create_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import new_message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.tools import Tool
from scrubjay.store.tools import TOOLS
from tests.support.postgres import fresh_url
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL, environment
from tests.support.waiting import until

DEFAULTS = f"[defaults]\nmodel = '{MODEL}'\n"
HOOKS = """
seen = []

def started(runtime):
    runtime.seen = seen

async def pick(agent):
    return "openai/gpt-4.1"

def files(files):
    return {"SOUL.md": files["SOUL.md"], "SHIFT.md": "Night shift."}

def weather():
    return "It rains."

def traffic(message):
    return "Roads are clear."

def guard(name, args):
    if name == "workspace_delete":
        raise PermissionError("Nothing is deleted here.")
    return args | {"path": "real.txt"}

def redact(result):
    return result.replace("4711", "****")

def shout(result, **rest):
    return result.upper()

def ended(run):
    seen.append(run.stop_reason)
"""


async def turn(runtime, text, agent="a", **options):
    return await runtime.run_agent_turn(await runtime.build_run_context(agent, **options), text)


def asked(model):
    return [request["model"] for request in model.requests]


def system_of(model):
    return model.requests[-1]["messages"][0]["content"]


async def test_the_prompt_has_the_files_and_lists_skills_that_a_tool_loads(start_runtime, model):
    runtime = await start_runtime(DEFAULTS + "[agents.a]\nsystem = 'Run the shop.'")
    result = await turn(runtime, 'CALL load_skill {"name": "write-a-skill", "file": "template.md"}')
    system = system_of(model)
    assert [
        text for text in ("Run the shop.", '<file name="SOUL.md">', "<name>research</name>") if text not in system
    ] == []
    assert "Choose a name" not in system
    assert "FIRST STEP" in result.text


async def test_an_agent_writes_a_skill_and_then_uses_it(start_runtime, model):
    runtime = await start_runtime(DEFAULTS + "[agents.a]")
    written = {"path": "skills/tea/SKILL.md", "content": "---\ndescription: Make tea.\n---\nWarm the pot."}
    await turn(runtime, f"CALL workspace_write {json.dumps(written)}")
    assert "Warm the pot." in (await turn(runtime, 'CALL load_skill {"name": "tea"}')).text
    assert "Make tea." in system_of(model)


@pytest.mark.parametrize("keys", ["model = 'openai/gpt-4o'", "model = { primary = 'openai/gpt-4o' }"])
async def test_a_rate_limit_reaches_the_default_fallback_and_cools_the_primary(start_runtime, model, keys):
    runtime = await start_runtime(f"[defaults]\nfallbacks = ['{MODEL}']\n[agents.a]\n{keys}")
    model.answer = lambda request: Step(fail=429) if request["model"] == "gpt-4o" else None
    assert (await turn(runtime, "SAY Hello.")).text == "Hello."
    assert (asked(model)[0], asked(model)[-1]) == ("gpt-4o", "gpt-4o-mini")
    model.bodies.clear()
    await turn(runtime, "SAY Again.")
    assert asked(model) == ["gpt-4o-mini"]


async def test_an_empty_list_a_cancel_and_an_overflow_never_reach_the_fallback(start_runtime, model):
    config = (
        "[defaults]\nmodel = 'openai/gpt-4o'\nfallbacks = ['openai/gpt-4.1']\n[agents.a]\n[agents.b]\nfallbacks = []"
    )
    runtime = await start_runtime(config)
    handle = await runtime.engine.submit(await runtime.build_run_context("a"), [new_message("user", "WAIT ever")])
    await until(lambda: asked(model))
    await runtime.engine.cancel(runtime.store, handle.run.id)
    assert (await handle.result()).stop_reason == "cancelled"
    model.context_limit = 10
    assert (await turn(runtime, "Too long.")).run.status == "failed"
    model.context_limit = None
    assert (await turn(runtime, "FAIL 401", "b")).run.status == "failed"
    assert set(asked(model)) == {"gpt-4o"}


async def test_a_tool_denied_globally_is_not_offered_and_fails_if_called(start_runtime, model):
    runtime = await start_runtime(DEFAULTS + "[tools]\ndeny = ['*_write']\n[agents.a]\ntools.allow = ['group:fs']")
    steps = iter([Step(calls=[tool_call("workspace_write", {"path": "made", "content": ""})]), Step(text="Oh.")])
    model.answer = lambda request: next(steps)
    result = await turn(runtime, "Write it.")
    offered = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert offered == ["workspace_delete", "workspace_edit", "workspace_list", "workspace_read"]
    assert [part.ok for message in result.messages if message.role == "tool" for part in message.parts] == [False]
    assert not (runtime.home / "workspace/made").exists()


async def test_a_tool_listed_under_ask_waits_for_approval(start_runtime):
    runtime = await start_runtime(DEFAULTS + "[agents.a]\ntools = { add = ['shell'], ask = ['shell'] }")
    assert (await turn(runtime, 'CALL shell {"command": "touch made"}')).stop_reason == "requires_approval"
    assert not (runtime.home / "workspace/made").exists()


async def test_hooks_run_around_model_prompt_and_tools(start_runtime, model, tmp_path):
    (tmp_path / "mine.py").write_text(HOOKS)
    config = """
        [hooks]
        server_start = "mine:started"
        before_prompt_build = "mine:weather"
        after_tool_call = "mine:redact"
        agent_end = "mine:ended"
        [agents.a.hooks]
        before_model_resolve = "mine.py:pick"
        bootstrap = "mine:files"
        before_prompt_build = ["mine:traffic"]
        before_tool_call = "mine:guard"
        after_tool_call = "mine:shout"
    """
    runtime = await start_runtime(config, home=tmp_path)
    ctx = await runtime.build_run_context("a")
    (ctx.workspace / "real.txt").write_text("pin 4711")
    assert "PIN ****" in (await runtime.run_agent_turn(ctx, 'CALL workspace_read {"path": "other.txt"}')).text
    assert set(asked(model)) == {"gpt-4.1"}
    assert "Night shift." in system_of(model) and "AGENTS.md" not in system_of(model)
    assert "It rains.\\n\\nRoads are clear." in json.dumps(model.requests[0]["messages"])
    assert "nothing is deleted here" in (await turn(runtime, 'CALL workspace_delete {"path": "real.txt"}')).text.lower()
    assert (ctx.workspace / "real.txt").exists()
    assert runtime.seen[0] == "end_turn"


@pytest.mark.parametrize("by", ["hook", "program"])
async def test_what_the_users_code_does_to_a_context_reaches_no_other(start_runtime, tmp_path, by):
    (tmp_path / "mine.py").write_text("def pick(agent):\n    agent.metadata['seen'].append('hook')")
    runtime = await start_runtime("[hooks]\nbefore_model_resolve = 'mine:pick'" if by == "hook" else "", home=tmp_path)
    agent = Agent(id=new_id("agent"), name="a", model=MODEL, secrets={"TOKEN": "stored"}, metadata={"seen": []})
    tool = Tool(id=new_id("tool"), name="t", source_code="def t(): ...", parameters={"required": []})
    await runtime.store.write(lambda tx: TOOLS.insert(tx, tool))
    await runtime.store.write(lambda tx: create_agent(tx, agent, tool_names=["t"], base_tools=False))
    request = ContextRequest(agent.id) if by == "hook" else ContextRequest(agent.id, entry="embedded")

    first = await runtime.contexts.build(runtime.store, request)
    first.env["TOKEN"] = "of one user"
    first.agent.metadata["seen"].append("first")
    first.tools[0].spec.parameters["required"].append("first")
    second = await runtime.contexts.build(runtime.store, request)
    assert (second.env, second.tools[0].spec.parameters) == ({"TOKEN": "stored"}, {"required": []})
    assert (await runtime.directory.find(runtime.store, agent.id)).metadata == {"seen": []}


async def test_a_hook_that_fails_before_the_run_is_named(start_runtime, tmp_path):
    (tmp_path / "mine.py").write_text("def pick():\n    return 1 / 0")
    runtime = await start_runtime("[agents.a]\nhooks.before_model_resolve = 'mine:pick'", home=tmp_path)
    with pytest.raises(Invalid, match="before_model_resolve hook failed with ZeroDivisionError"):
        await runtime.build_run_context("a")


async def test_runtimes_that_start_together_make_each_agent_once(start_runtime):
    url, config = fresh_url(), DEFAULTS + "[agents.a]\ntools.add = ['run_code']\n[agents.b]"
    runtimes = await asyncio.gather(*(start_runtime(config, db=url) for _ in range(3)))
    contexts = [await runtime.build_run_context("a") for runtime in runtimes]
    assert len({ctx.agent.id for ctx in contexts}) == 1
    assert "run_code" in [tool.name for tool in contexts[0].tools]
    assert [row[0] for row in await runtimes[0].store.rows("SELECT name FROM agents ORDER BY name")] == ["a", "b"]


def test_the_report_has_origins_and_no_secrets(start_server, model, tmp_path):
    server = start_server(
        config=f"""{DEFAULTS}
        [models]
        aliases.big = "openai/gpt-4o"
        allow = ["big"]
        [skills.entries.research]
        env.TOKEN = "hush-one"
        [agents.a]
        tools.deny = ["workspace_delete"]
        delivery = {{ mode = "webhook", to = "http://me:hush-two@hooks.invalid/hush-three" }}
        """
    )
    printed = server.run("context", "a", "--json")
    report = json.loads(printed.stdout)
    assert (report["model"], report["origins"]["model"]) == (MODEL, "defaults.model (scrubjay.toml:2)")
    assert (report["env"], report["delivery"]["to"]) == (["TOKEN"], "http://hooks.invalid/…")
    assert list(report["removed_tools"]) == ["workspace_delete"]
    assert "hush" not in printed.stdout

    route = f"/v1/agents/{report['agent_id']}/run-context"
    other = server.http.get(route, params={"model": "BIG", "workspace": str(tmp_path), "session_key": "k"}).json()
    assert (other["model"], other["workspace"], other["conversation_id"]) == ("openai/gpt-4o", str(tmp_path), None)
    assert server.http.get(route, params={"workspace": "x" * 5000}).status_code == 400
    assert server.http.get("/v1/agents/nobody/run-context").status_code == 404
    with pytest.raises(BadRequestError, match="not allowed"):
        server.client.agents.messages.create(report["agent_id"], input="Hello.", override_model="openai/gpt-4.1")
    assert asked(model) == []


def test_an_api_agent_asks_for_skills_through_its_profile(client, http, new_agent, model):
    agent = new_agent()
    client.agents.messages.create(agent.id, input="Hello.")
    assert "available_skills" not in system_of(model) and "workspace_files" not in system_of(model)
    assert http.get("/v1/skills", params={"agent": agent.id}).json() == []

    client.agents.update(agent.id, extra_body={"profile": {"skills": ["research"]}})
    client.agents.messages.create(agent.id, input="Hello.")
    assert "<name>research</name>" in system_of(model)
    assert [each["name"] for each in http.get("/v1/skills", params={"agent": agent.id}).json() if each["eligible"]] == [
        "research"
    ]
    assert "Open a source" in http.get("/v1/skills/research").json()["body"]
    assert http.get("/v1/skills/absent").status_code == 404
    with pytest.raises(UnprocessableEntityError, match="'skills'"):
        client.agents.update(agent.id, extra_body={"profile": {"skils": True}})


def test_a_wrong_config_stops_the_server(tmp_path):
    (tmp_path / "scrubjay.toml").write_text("[agents.a]\n\nworkspce = 'w'\n")
    command = [sys.executable, "-m", "scrubjay", "serve", "--port", "0"]
    done = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert f"{tmp_path}/scrubjay.toml, line 3: agents.a.workspce: unknown key." in done.stderr
    assert "'workspace'" in done.stderr and "Traceback" not in done.stderr


def test_the_primary_returns_after_its_cooldown_and_each_step_names_its_model(start_server, model):
    server = start_server(config=f"[agents.a]\nmodel = 'openai/gpt-4o'\nfallbacks = ['{MODEL}']")
    [agent] = server.client.agents.list()

    def answered_by(text):
        model.bodies.clear()
        reply = server.client.agents.messages.create(agent.id, input=text)
        steps = server.client.runs.steps.list(reply.messages[0].run_id, order="asc")
        return [step.model_handle for step in steps]

    model.answer = lambda request: Step(fail=429) if request["model"] == "gpt-4o" else None
    assert answered_by("SAY Hello.") == [MODEL]
    model.answer = lambda request: None
    assert answered_by("CALL list_reminders {}") == [MODEL, MODEL] and "gpt-4o" not in asked(model)

    server.stop()
    notes = server.home / "models" / "cooldowns.json"
    notes.write_text(json.dumps({name: entry | {"until": 0} for name, entry in json.loads(notes.read_text()).items()}))
    server.start()
    assert answered_by("SAY Back.") == ["openai/gpt-4o"] and asked(model) == ["gpt-4o"]


async def test_the_sessions_group_holds_every_way_to_another_agent(start_runtime):
    runtime = await start_runtime(
        """
        [defaults]
        navigation = [{ kind = "back" }]
        [agents.plain]
        tools.deny = ["navigate_back"]
        [agents.adding]
        tools = { add = ["group:sessions"], profile = "messaging" }
        [agents.full]
        tools.add = ["group:sessions", "group:memory"]
        [agents.denied]
        tools = { add = ["delegate_task"], deny = ["group:sessions"] }
        """
    )
    tools = {
        name: {tool.name for tool in (await runtime.build_run_context(name)).tools}
        for name in ("plain", "adding", "full", "denied")
    }
    asking = {f"send_message_to_{whom}" for whom in ("agent_and_wait_for_reply", "agent_async", "agents_matching_tags")}
    assert tools["adding"] - tools["plain"] == {*asking, "delegate_task", "navigate_back"}
    assert {"archival_memory_insert", "archival_memory_search"} <= tools["full"]
    assert tools["denied"] == tools["plain"]
