import asyncio
import json
from datetime import UTC, datetime

import pytest

import scrubjay
from scrubjay.domain.errors import ConfigError
from scrubjay.embedded import Runtime
from scrubjay.store import spending
from tests.support.scripted_model import Step
from tests.support.server import MODEL

SEARCH = 'CALL conversation_search {"query": "hives"}\n'
NOTICE = "The daily budget of $2.00 for this agent is spent. It resets at 2027-01-31 00:00 UTC."


@pytest.fixture(autouse=True)
def calendar(monkeypatch):
    """Sets the day of 2027 that the ledger and the budgets see."""

    def go_to(month, day):
        for module in ("store.spending", "context.budgets"):
            monkeypatch.setattr(f"scrubjay.{module}.now", lambda: datetime(2027, month, day, 23, 59, tzinfo=UTC))

    go_to(1, 30)
    return go_to


async def statuses(node, count, **options):
    return [(await node.send(**options)).status_code for _ in range(count)]


async def test_a_spent_budget_closes_every_way_in_and_the_owner_is_told_once(start, world, telegram):
    config = 'budget = { daily_usd = 2 }\n[agents.crow]\n[webhooks]\nenabled = true\ntoken_env = "HOOK"\n'
    node = await start(config + world.channel(telegram, f'owner = ["{telegram.ada}"]\nallow_from = ["{telegram.bob}"]'))
    await node.send()
    last = await node.send(otid="last")
    calls = len(world.model.requests)

    hook, sent, agent = {"authorization": "Bearer hook-secret"}, {"input": "hello"}, f"/v1/agents/{node.jay}"
    chat = {"model": "jay", "messages": [{"role": "user", "content": "hello"}]}
    job = await node.add(every="1h", delivery={"mode": "none"})
    refusals = await asyncio.gather(
        *(node.http.post(f"{agent}/messages{way}", json=sent) for way in ("", "/stream", "/async")),
        node.http.post("/v1/messages/batches", json={"requests": [sent | {"agent_id": node.jay}]}),
        *(node.http.post("/v1/chat/completions", json=chat | {"stream": stream}) for stream in (False, True)),
        node.http.post("/openai/v1/responses", json={"model": "jay"} | sent),
        node.http.post("/openai/v1/chat/completions", json=chat, headers={"x-scrubjay-task": "title"}),
        node.http.post("/hooks/agent", json={"message": "hello"}, headers=hook),
        node.http.post("/hooks/wake", json={"text": "hello"}, headers=hook),
        node.http.post(f"/v1/schedules/{job['id']}/run"),
        node.http.post(f"{agent}/summarize", json={}),
    )
    limit = {"kind": "agent", "period": "daily", "limit_usd": 2, "resets_at": "2027-01-31T00:00:00Z"}
    for refusal in refusals:
        assert refusal.status_code == 402, refusal.request.url
        assert (refusal.json()["budget"], refusal.json()["error"]["message"]) == (limit, NOTICE)
    python = Runtime(node.runtime, {})
    with pytest.raises(scrubjay.OverBudget, match="resets at 2027-01-31"):
        await python.run_agent_turn(await python.build_run_context("jay"), "hello")
    assert len(await node.get("/runs/")) == 2
    assert (await node.send(otid="last")).json() == last.json()  # a repeat costs nothing

    reminder = await node.add(name="once", at="2027-01-04T00:30:00Z")
    await world.advance(hours=1)
    assert [(line["status"], line["summary"]) for line in await node.log(1)] == [("skipped", NOTICE)]
    assert (await node.get(f"/schedules/{reminder['id']}"))["postponed"] == NOTICE
    await telegram.say(telegram.bob, "hello")
    await telegram.heard(2)
    await node.idle()
    assert telegram.texts == [NOTICE.replace("this agent", "the agent jay"), NOTICE]
    assert len(world.model.requests) == calls

    crow = (await node.get("/agents/", name="crow"))[0]["id"]
    await give_tool(node, crow, "send_message_to_agent_and_wait_for_reply")
    assert NOTICE in (await node.send(ask(node.jay), agent=crow)).text


async def give_tool(node, agent, name):
    await node.call("PATCH", f"/agents/{agent}/tools/attach/{(await node.get('/tools/', name=name))[0]['id']}")


def ask(agent):
    return f"CALL send_message_to_agent_and_wait_for_reply {json.dumps({'message': 'hi', 'other_agent_id': agent})}"


async def test_a_turn_stops_at_its_next_step_and_the_budget_resets(start, calendar):
    node = await start("budget = { daily_usd = 2, monthly_usd = 3 }")
    reply = (await node.send(SEARCH * 5)).json()
    assert (reply["stop_reason"]["stop_reason"], reply["stop_reason"]["message"]) == ("insufficient_credits", NOTICE)
    kinds = [message["message_type"] for message in reply["messages"]]
    assert kinds == ["tool_call_message", "tool_return_message"] * 2 and reply["usage"]["cost_usd"] == 2

    calendar(1, 31)
    assert await statuses(node, 2) == [200, 402]
    assert (await node.send()).json()["budget"]["period"] == "monthly"
    standings = await node.get("/usage/budgets", agent_id=node.jay)
    assert [(each["period"], each["spent_usd"]) for each in standings] == [("daily", 1), ("monthly", 3)]
    calendar(2, 1)
    assert await statuses(node, 3) == [200, 200, 402]


async def test_each_user_has_a_budget_on_every_node(start, world):
    node = await start("user_budget = { daily_usd = 1 }")
    assert await statuses(node, 1, user_id="ada") == [200]
    if node.runtime.store.dialect == "sqlite":
        await node.stop()
    other = await start("user_budget = { daily_usd = 1 }")
    assert (await other.send(user_id="ada")).json()["budget"]["kind"] == "user"
    assert await statuses(other, 2, user_id="bob") == [200, 402]
    assert await statuses(other, 2) == [200, 200]


async def test_a_key_pays_for_its_tokens_schedules_and_the_agents_it_sets_to_work(start, world):
    node = await start()
    key = (await node.call("POST", "/keys/", {"name": "app", "budget": {"daily_usd": 5}}))["key"]
    holder = {"authorization": f"Bearer {key}"}
    boss = await node.call("POST", "/agents/", {"model": MODEL, "profile": {"budget": {"monthly_usd": 9}}})
    await give_tool(node, boss["id"], "send_message_to_agent_and_wait_for_reply")
    await node.send(ask(node.jay), agent=boss["id"], key=key)
    assert (await node.get("/usage/budgets", agent_id=boss["id"]))[0]["spent_usd"] == 3
    await node.call("DELETE", f"/agents/{boss['id']}")

    await node.http.post("/v1/schedules", json={"message": "hello", "every": "1h"}, headers=holder)
    await world.advance(hours=1)
    await node.log(1)
    wanted = {"hostname": "https://a.test", "policy": [{"id": node.jay, "type": "agent", "access": ["write_messages"]}]}
    token = (await node.http.post("/v1/client-side-access-tokens", json=wanted, headers=holder)).json()["token"]
    assert await statuses(node, 2, key=token) == [200, 402]
    assert (await node.send(key=key)).json()["budget"]["kind"] == "key"
    assert await statuses(node, 1) == [200]

    assert (await node.http.patch("/v1/keys/app", json={"budget": None}, headers=holder)).status_code == 403
    await node.call("PATCH", "/keys/app", {"budget": {"daily_usd": 6}})
    assert await statuses(node, 1, key=key, override_model="lab/mystery") == [400]
    assert await statuses(node, 2, key=key) == [200, 402]
    await node.call("PATCH", "/keys/app", {"budget": None})
    assert await statuses(node, 1, key=key) == [200]


async def test_a_budget_and_a_model_with_no_price_never_meet(start, world):
    node, budget = await start(), {"budget": {"daily_usd": 2}}
    limited = (await node.call("POST", "/agents/", {"model": MODEL, "profile": budget}))["id"]
    unpriced = (await node.call("POST", "/agents/", {"model": "lab/mystery"}))["id"]
    exported = await node.get(f"/agents/{limited}/export")
    for method, path, body in [
        ("POST", "/agents/", {"model": "lab/mystery", "profile": {"user_budget": {"monthly_usd": 1}}}),
        ("POST", "/agents/", {"model": MODEL, "profile": budget | {"fallbacks": ["lab/mystery"]}}),
        ("PATCH", f"/agents/{unpriced}", {"profile": budget}),
        ("PATCH", f"/agents/{limited}", {"model": "lab/mystery"}),
        ("PATCH", f"/agents/{limited}", {"compaction_settings": {"model": "lab/mystery"}}),
        ("POST", f"/conversations/?agent_id={limited}", {"model": "lab/mystery"}),
        ("POST", f"/agents/{limited}/messages", {"input": "hello", "override_model": "lab/mystery"}),
    ]:
        refusal = await node.http.request(method, f"/v1{path}", json=body)
        assert refusal.status_code == 400 and "lab/mystery has no known price" in refusal.text, (path, body)
    upload = {"files": {"file": json.dumps(exported).encode()}, "data": {"model": "lab/mystery"}}
    assert "no known price" in (await node.http.post("/v1/agents/import", **upload)).text
    for wrong in ({"daily_usd": -1}, {"weekly_usd": 1}, 5):
        assert (await node.http.patch(f"/v1/agents/{limited}", json={"profile": {"budget": wrong}})).status_code == 422
    assert world.model.requests == []

    await node.stop()
    with pytest.raises(ConfigError, match=r"(?s)agents\.jay\.budget.*lab/mystery.*providers\.lab"):
        await start('fallbacks = ["lab/mystery"]\nbudget = { daily_usd = 2 }')


async def test_with_no_budget_a_turn_reads_neither_the_ledger_nor_its_key_again(start, monkeypatch):
    node = await start()
    key = (await node.call("POST", "/keys/", {"name": "app"}))["key"]
    monkeypatch.delattr(spending, "spent")
    monkeypatch.setattr("scrubjay.context.budgets.KEYS", None)
    assert (await node.send(key=key, user_id="ada")).json()["usage"]["cost_usd"] == 1


async def test_fact_extraction_is_paid_for_and_waits_while_a_budget_is_spent(start, world):
    node = await start("user_budget = { daily_usd = 2 }")
    key = (await node.call("POST", "/keys/", {"name": "app", "budget": {"daily_usd": 50}}))["key"]
    holder, extract = {"authorization": f"Bearer {key}"}, f"/v1/agents/{node.jay}/facts/extract"
    await node.send("I keep bees.", user_id="ada", key=key)
    await statuses(node, 2, text="I keep goats.", user_id="bob")
    world.model.answer = lambda _: Step(text='{"1": []}', usage={"prompt_tokens": 500, "completion_tokens": 0})

    assert (await node.http.post(extract, json={"user_id": "ada"})).json()["usage"]["cost_usd"] == 0.5
    assert (await node.http.post(extract, json={"user_id": "bob"})).status_code == 402
    assert await node.costs("user", "user_id") == {"ada": 1.5, "bob": 2}
    assert (await node.http.get("/v1/usage/budgets", headers=holder)).json()[0]["spent_usd"] == 1.5
    assert (await node.http.post(extract, json={"history": True}, headers=holder)).status_code == 403


async def test_a_handoff_escapes_no_budget(start):
    node = await start(
        'budget = { daily_usd = 2 }\nnavigation = [{ to = "crow", emit_message = "Hi." }]\n[agents.crow]'
    )
    await node.call("POST", "/conversations/default/navigation", {"to": "crow"}, agent_id=node.jay)
    assert await statuses(node, 3) == [200, 200, 402]
    assert await node.costs("agent", "agent_name") == {"crow": 2}
