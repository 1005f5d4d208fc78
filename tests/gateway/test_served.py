"""A real `scrubjay serve`, on the real clock, through the SDK and the command line."""

import asyncio
import json
import shutil
import signal
import time
from datetime import datetime
from pathlib import Path

import letta_client
import pytest

from scrubjay.domain.runs import Delivery
from scrubjay.gateway.channels.markup.lines import to_plain
from scrubjay.gateway.channels.markup.tree import parse
from scrubjay.store.runs import STEPS
from tests.support.scripted_model import Step, text_of, tool_call
from tests.support.server import MODEL, Server
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "morning-digest"
AGENT = f'[agents.jay]\nmodel = "{MODEL}"\n'


def bot(telegram):
    return f'\n[channels.telegram]\ntoken_env = "BOT"\nbase_url = "{telegram.url}"\nallow_from = [41]\n'


async def run(server, *args):
    """The stand-ins live on this event loop, so a command must not block it."""
    done = await asyncio.to_thread(server.run, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_sdk_manages_scheduled_messages(client, new_agent):
    agent, other, schedule = new_agent(), new_agent(), client.agents.schedule
    messages = [{"role": "user", "content": "Good morning"}]
    daily = schedule.create(agent.id, messages=messages, schedule={"type": "recurring", "cron_expression": "0 7 1 1 *"})
    once = schedule.create(agent.id, messages=messages, schedule={"scheduled_at": 4102444800123}, max_steps=3)
    assert daily.next_scheduled_at.endswith("-01-01T07:00:00Z") and once.next_scheduled_at.startswith("2100-01-01")
    first = schedule.list(agent.id, limit="1")
    rest = schedule.list(agent.id, after=daily.id)
    assert (first.scheduled_messages[0].id, first.has_next_page) == (daily.id, True)
    assert (rest.scheduled_messages[0].id, rest.has_next_page) == (once.id, False)
    got = schedule.retrieve(once.id, agent_id=agent.id)
    assert (got.schedule.scheduled_at, got.message.max_steps) == (4102444800123, 3)
    assert (got.message.messages[0].content, got.next_scheduled_time) == ("Good morning", once.next_scheduled_at)
    with pytest.raises(letta_client.NotFoundError):
        schedule.delete(once.id, agent_id=other.id)
    with pytest.raises(letta_client.UnprocessableEntityError, match="bad hour"):
        schedule.create(agent.id, messages=messages, schedule={"type": "recurring", "cron_expression": "0 77 * * *"})
    assert schedule.delete(once.id, agent_id=agent.id).success
    assert [each.id for each in schedule.list(agent.id).scheduled_messages] == [daily.id]


async def test_a_scheduled_message_joins_the_history_and_calls_back(client, new_agent, receiver):
    agent = new_agent()
    client.agents.schedule.create(
        agent.id,
        messages=[{"role": "user", "content": "SAY Good morning"}],
        schedule={"type": "one-time", "scheduled_at": time.time() * 1000 + 200},
        callback_url=receiver.url,
        include_return_message_types=["assistant_message"],
    )
    await receiver.heard(1)
    body = receiver.posts[0].raw
    assert body["status"] == "completed" and body["completed_at"]
    assert [message["content"] for message in body["metadata"]["result"]["messages"]] == ["Good morning"]
    assert "SAY Good morning" in [getattr(m, "content", None) for m in client.agents.messages.list(agent.id)]
    assert client.agents.schedule.list(agent.id).scheduled_messages == []


@pytest.mark.parametrize("status", [200, 404])
async def test_an_async_runs_callback_is_recorded_on_it(client, new_agent, receiver, status):
    receiver.plan = [None if status == 200 else status]
    started = client.agents.messages.create_async(new_agent().id, input="hello", callback_url=receiver.url)
    await until(lambda: client.runs.retrieve(started.id).callback_sent_at)
    ended = client.runs.retrieve(started.id)
    assert (ended.callback_status_code, ended.callback_error) == (status, None)
    assert [post.raw["run_id"] for post in receiver.tries] == [started.id]


def test_the_cron_command(server, new_agent):
    agent = new_agent()
    added = server.run(
        "cron", "add", agent.id, "SAY tick", "--cron", "0 7 1 1 *", "--tz", "europe/oslo", "--name", "a/b"
    )
    assert added.returncode == 0 and added.stdout.startswith("schedule-"), added.stderr
    first = datetime.fromisoformat(server.http.get(f"/v1/schedules/{added.stdout.strip()}").json()["next_run_at"])
    assert f"Next run: {first.astimezone():%Y-%m-%d %H:%M %Z}\n" in added.stderr
    assert "0 7 1 1 * (Europe/Oslo)" in server.run("cron", "list", agent.id).stdout
    assert server.run("cron", "run", "a/b", "--wait").stdout == "tick\n"
    edited = server.run("cron", "edit", "a/b", "--every", "2h", "--message", "FAIL 400", "--no-delivery", "--json")
    assert (json.loads(edited.stdout)["every"], json.loads(edited.stdout)["cron"]) == ("2h", None)
    assert server.run("cron", "run", "a/b", "--wait").returncode == 1
    assert [line.split()[3] for line in server.run("cron", "runs", "a/b").stdout.splitlines()[1:]] == ["error", "ok"]
    assert "paused" in server.run("cron", "pause", "a/b").stderr
    refused = server.run("cron", "add", agent.id, "m", "--cron", "every day")
    assert refused.returncode == 1 and "5 fields" in refused.stderr
    assert server.run("cron", "remove", "a/b").returncode == 0
    assert server.http.get("/v1/schedules", params={"agent_id": agent.id}).json() == []


async def test_only_an_admin_reaches_private_addresses_and_chats(start_server, telegram, receiver):
    env = {"SCRUBJAY_API_KEY": "admin-key", "BOT": telegram.token, "HOOK": "hook-secret"}
    server = start_server(config=AGENT + bot(telegram) + '[webhooks]\nenabled = true\ntoken_env = "HOOK"', env=env)
    job = {"name": "job", "message": "m", "every": "1h"}
    admins = server.http.post("/v1/schedules", json=job | {"delivery": {"mode": "webhook", "to": receiver.url}}).json()
    keys = [server.http.post("/v1/keys/", json={"name": p, "project": p}).json()["key"] for p in ("default", "other")]
    user, outsider, hook = ({"authorization": f"Bearer {key}"} for key in (*keys, "hook-secret"))
    later = {"messages": [{"role": "user", "content": "m"}], "schedule": {"scheduled_at": 4102444800000}}
    refused = [
        ("POST", "/v1/schedules", job | {"delivery": {"mode": "webhook", "to": receiver.url}}),
        ("POST", "/v1/schedules", job | {"delivery": {"mode": "announce", "to": 41}}),
        ("POST", f"/v1/agents/{admins['agent_id']}/schedule", later | {"callback_url": receiver.url}),
        ("PATCH", "/v1/schedules/job", {"message": "mine"}),
        ("POST", "/v1/pairings/approve", {"code": "AAAAAAAA"}),
        ("GET", "/v1/channels", None),
    ]
    assert {server.http.request(m, path, json=body, headers=user).status_code for m, path, body in refused} == {403}
    assert server.http.get("/v1/schedules", headers=outsider).json() == []
    assert server.http.get("/v1/schedules", headers=hook).status_code == 401
    assert server.http.post("/hooks/agent", json={"message": "m"}).status_code == 401
    assert server.http.post("/hooks/agent", json={"message": "m"}, headers=hook).status_code == 202


RECORDER = """
import json
from pathlib import Path

def record(ctx, run):
    seen = {
        "entry": ctx.request.entry,
        "files": [file.name for file in ctx.bootstrap_files],
        "same": [str(ctx.workspace), ctx.skills.listing, ctx.model, ctx.fallbacks, [tool.name for tool in ctx.tools]],
        "run": run.id,
    }
    with Path(__file__).with_name("seen").open("a") as file:
        print(json.dumps(seen), file=file)
"""
EVERY_ENTRY = """
[defaults]
fallbacks = ["openai/gpt-4o"]
[agents.jay]
model = "openai/gpt-4.1"
tools = { deny = ["list_reminders"] }
heartbeat = { every = "1w" }
[hooks]
agent_end = "recorder.py:record"
[webhooks]
enabled = true
token_env = "BOT"
[[cron]]
name = "job"
every = "1w"
message = "hello"
"""


async def test_every_entry_point_gets_the_same_context(tmp_path, model, telegram):
    (tmp_path / "recorder.py").write_text(RECORDER)
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace" / "HEARTBEAT.md").write_text("- Look at the bees\n")
    seen = tmp_path / "seen"
    config = EVERY_ENTRY + bot(telegram) + 'owner = ["41"]\n'
    with Server(tmp_path, model.url, config=config, env={"BOT": telegram.token}) as server:
        server.client.agents.messages.create(server.client.agents.list(name="jay").items[0].id, input="hello")
        await run(server, "-p", "hello", "--agent", "jay")
        for job in ("job", "heartbeat:jay"):
            server.http.post(f"/v1/schedules/{job}/run").raise_for_status()
        token = {"authorization": f"Bearer {telegram.token}"}
        server.http.post("/hooks/agent", json={"message": "hello"}, headers=token).raise_for_status()
        await telegram.say("41", "hello")
        await until(lambda: seen.exists() and seen.read_text().count("\n") == 6)
    turns = {turn["entry"]: turn for turn in map(json.loads, seen.read_text().splitlines())}
    assert turns.keys() == {"api", "terminal", "cron", "heartbeat", "webhook", "channel"}
    workspace, skills, primary, fallbacks, tools = turns["api"]["same"]
    assert all(turn["same"] == turns["api"]["same"] for turn in turns.values())
    assert (workspace, primary, fallbacks) == (str(tmp_path / "workspace"), "openai/gpt-4.1", ["openai/gpt-4o"])
    assert skills and "set_reminder" in tools and "list_reminders" not in tools
    assert {entry for entry, turn in turns.items() if "HEARTBEAT.md" not in turn["files"]} == {"cron"}


@pytest.mark.parametrize("entry", ["cron", "channel", "embedded"])
async def test_a_primary_that_times_out_falls_back_from_every_entry_point(world, telegram, entry):
    node = await world.start('fallbacks = ["openai/gpt-4o"]' + world.channel(telegram))
    world.model.answer = lambda request: Step(fail=504) if request["model"] == "gpt-4o-mini" else Step(text="backup")
    if entry == "cron":
        await node.add(at=world.now.isoformat(), delivery={"to": 41})
    elif entry == "channel":
        await telegram.say("41", "hello")
    else:
        await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay"), "hi", Delivery("announce", "41"))
    assert await telegram.heard(1) == ["backup"]
    [step] = await STEPS.select(node.runtime.store)
    assert step.model == "openai/gpt-4o" and step.attempts[0].model == MODEL


DYING = """
import os, signal, sys
from scrubjay.cli import main
from scrubjay.domain import crash
crash.watchers.append(lambda name: name == os.environ["DIE_AT"] and os.kill(os.getpid(), signal.SIGKILL))
sys.exit(main())
"""


@pytest.mark.parametrize("point", ["slot_due", "slot_fired", "after_reply", "update_accepted"])
async def test_a_kill_loses_nothing_and_repeats_nothing(tmp_path, model, telegram, point):
    job = '[[cron]]\nname = "job"\nat = 2020-01-01\nmessage = "SAY once"\ndelivery = { to = 41 }\n'
    if point == "update_accepted":
        job = ""
        await telegram.say("41", "SAY once")
    config, db = AGENT + job + bot(telegram), tmp_path / "scrubjay.db"
    server = Server(tmp_path, model.url, config=config, db=db, env={"BOT": telegram.token})
    try:
        server.start(("-c", DYING), DIE_AT=point)
        assert await until(server.process.poll) == -signal.SIGKILL
        server.start()
        await until(lambda: not telegram.updates and server.http.get("/v1/deliveries?status=delivered").json())
        assert telegram.texts == ["once"] and len(server.http.get("/v1/runs/").json()) == 1
    finally:
        server.kill()


async def test_the_morning_digest_example(tmp_path, model, telegram):
    def assistant(request):
        system, last = text_of(request["messages"][0]), request["messages"][-1]
        if "Norwegian" in text_of(last) and last["role"] == "user":
            return Step(calls=[tool_call("memory_insert", {"label": "human", "new_string": "Wants Norwegian."})])
        if "morning's digest" in text_of(last) and "Read `tasks.md`" in system:
            return Step(calls=[tool_call("workspace_read", {"path": "tasks.md"})])
        return Step(text=f"God morgen!\n{text_of(last)}" if "Wants Norwegian." in system else "Noted.")

    model.answer, config = assistant, shutil.copytree(EXAMPLE, tmp_path / "example") / "scrubjay.toml"
    head, table, keys = config.read_text().partition("# [channels.telegram]")
    config.write_text(head + (table + keys).replace("# ", "") + f'base_url = "{telegram.url}"\n')
    env = {"TELEGRAM_BOT_TOKEN": telegram.token}
    with Server(tmp_path / "home", model.url, args=["--config", config], env=env) as server:
        await run(server, "-p", "I like my digest in Norwegian.", "--agent", "digest")
        await telegram.say("41", "hello")
        code = (await telegram.heard(1))[0].split()[-1]
        assert code in await run(server, "pairing", "list") and "connected" in await run(server, "channels")
        assert "pairing approve CODE --owner" in await run(server, "doctor", "--url", server.url)
        await run(server, "pairing", "approve", code, "--owner")
        assert "No channel has an owner" not in await run(server, "doctor", "--url", server.url)
        await telegram.say("41", "hello")
        await telegram.heard(3)
        digest = await run(server, "cron", "run", "morning-digest", "--wait")
        assert "0 7 * * MON-FRI (Europe/Oslo)" in await run(server, "cron", "list")
        await run(server, "pairing", "approve", code, "--no-owner")
        assert "owner" not in await run(server, "pairing", "list")
        added = await asyncio.to_thread(server.run, "cron", "add", "digest", "Hi", "--every=1d", "--user=ada")
        assert "Nothing will be delivered" in added.stderr
    assert digest.startswith("God morgen!") and "renew the passport" in digest
    assert telegram.texts[-1] == to_plain(parse(digest))
