import asyncio
import json

import pytest

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import now
from scrubjay.embedded import Runtime
from tests.support.scripted_model import Step
from tests.support.server import MODEL
from tests.support.waiting import until

SLOW_PRICE = "prices = { m = { input = 0, output = 10_000 } }"  # a cent for each token of a reply
SEARCH = 'CALL conversation_search {"query": "hives"}\n'


async def test_steps_runs_and_reports_have_costs(start):
    node = await start()
    reply = (await node.send(SEARCH + "SAY none")).json()["usage"]
    run_id = reply["run_ids"][0]
    assert reply["cost_usd"] == (await node.get(f"/runs/{run_id}"))["usage"]["cost_usd"] == 2
    assert (await node.get(f"/runs/{run_id}/usage"))["cost_usd"] == 2
    assert [step["usage"]["cost_usd"] for step in await node.get(f"/runs/{run_id}/steps")] == [1, 1]

    assert (await node.send(override_model="lab/mystery")).json()["usage"]["cost_usd"] is None
    await node.send(override_model="lab/qwen3", user_id="ada")
    assert await node.costs("model") == {MODEL: 2, "lab/qwen3": 0.1, "lab/mystery": None}
    assert await node.costs("user", "user_id") == {None: 2, "ada": 0.1}
    assert await node.costs("agent", "agent_name", user_id="ada") == {"jay": 0.1}
    assert await node.costs("day") == {str(now().date()): 2.1}
    assert await node.costs("day", end_date="2020-01-01") == {}
    assert len(await node.get("/usage", group_by="model,agent,user,project,day")) == 3
    assert [row["model"] for row in await node.get("/usage", group_by="model", limit=1, offset=1)] == ["lab/qwen3"]
    (total,) = await node.get("/usage")
    assert (total["calls"], total["unpriced_calls"], total["prompt_tokens"], total["cost_usd"]) == (4, 1, 3600, 2.1)

    python = Runtime(node.runtime, {})
    assert await python.usage("model,user", agent="jay") == await node.get("/usage", group_by="model,user")
    with pytest.raises(Invalid, match="start_date"):
        await python.usage(start_date="yesterday")
    for query in ("group_by=colour", "start_date=soon", "start_date=2027-01-02&end_date=2027-01-01", "limit=0"):
        assert (await node.http.get(f"/v1/usage?{query}")).status_code == 422
    metrics = (await node.http.get("/metrics")).text
    assert f'scrubjay_cost_today_usd{{model="{MODEL}",project="default"}} 2.0' in metrics
    assert "scrubjay_run_cost_usd_total 2.1" in metrics


async def test_summaries_and_sleep_time_count(start):
    node = await start()
    await node.send("one " * 50), await node.send("two")
    summary = await node.call("POST", f"/agents/{node.jay}/summarize", {"compaction_settings": {"mode": "all"}})
    assert summary["usage"]["cost_usd"] == 1 and await node.costs("model") == {MODEL: 3}
    listed = await node.get(f"/agents/{node.jay}/messages")
    (alert,) = [json.loads(each["content"]) for each in listed if "compaction_stats" in each["content"]]
    assert alert["compaction_stats"]["cost_usd"] == 1

    fields = {"name": "owl", "model": MODEL, "enable_sleeptime": True, "profile": {"budget": {"daily_usd": 50}}}
    owl = (await node.call("POST", "/agents/", fields))["id"]
    for _ in range(5):
        await node.send(agent=owl)
    await node.idle()
    costs = await node.costs("agent", "agent_name")
    assert costs["owl"] == 5 and costs["owl-sleeptime"] >= 1
    assert (await node.get("/usage/budgets", agent_id=owl))[0]["spent_usd"] == 5 + costs["owl-sleeptime"]


async def test_remote_embeddings_count(start):
    node = await start()
    embedder = "openai/text-embedding-3-small"
    crow = (await node.call("POST", "/agents/", {"model": MODEL, "embedding": embedder}))["id"]
    await node.call("POST", f"/agents/{crow}/archival-memory", {"text": "The hives. " * 100, "user_id": "ada"})
    (row,) = await until(lambda: node.get("/usage", group_by="agent,user", model=embedder))
    assert (row["agent_id"], row["user_id"]) == (crow, "ada")
    assert row["cost_usd"] == pytest.approx(row["prompt_tokens"] * 0.02 / 1e6) and row["prompt_tokens"] > 0


async def test_calls_that_report_nothing_or_are_cancelled_cost_an_estimate(start, world):
    node = await start()
    run = await node.call("POST", f"/agents/{node.jay}/messages/async", {"input": "WAIT never\n" + "word " * 4000})
    await until(lambda: asyncio.sleep(0, world.model.requests))
    await node.call("POST", f"/agents/{node.jay}/messages/cancel", {"run_ids": [run["id"]]})
    assert 5 < (await until(lambda: node.costs("model")))[MODEL] < 10

    world.model.answer = lambda _: Step(text="Hi.", usage={"prompt_tokens": 0, "completion_tokens": 0})
    assert (await node.send()).json()["usage"]["cost_usd"] > 5


async def test_a_try_that_breaks_off_is_charged_beside_the_one_that_works(start, world):
    node = await start(f'[providers.slow]\nbase_url = "{world.model.url}"\nmodels = ["m"]\ntimeout = 1\n{SLOW_PRICE}')
    whole = Step(text="Hi.", usage={"prompt_tokens": 1, "completion_tokens": 1})
    steps = [Step(text="four" * 100, stall=True)]
    world.model.answer = lambda _: steps.pop() if steps else whole
    agent = (await node.call("POST", "/agents/", {"model": "slow/m"}))["id"]
    assert (await node.send(agent=agent)).json()["messages"][-1]["content"] == "Hi."
    assert (await node.costs("model"))["slow/m"] == pytest.approx(1.01)


async def test_spending_outlives_the_agent_and_the_user(start):
    node = await start()
    crow = (await node.call("POST", "/agents/", {"model": MODEL}))["id"]
    await asyncio.gather(*(node.send(agent=crow, user_id=user) for user in ("ada-77", "bob", "cy", None)))
    await node.call("DELETE", f"/agents/{crow}", purge=True)
    before = await node.get("/usage", group_by="agent,model,day")
    assert [(row["agent_id"], row["agent_name"], row["cost_usd"]) for row in before] == [(crow, None, 4)]
    assert [row["cost_usd"] for row in (await node.get("/users/ada-77/export"))["usage"]] == [1]

    for user in ("ada-77", "cy"):
        await node.call("DELETE", f"/users/{user}")
    assert await node.get("/usage", group_by="agent,model,day") == before
    assert await node.costs("user", "user_id") == {None: 3, "bob": 1}
    assert "ada-77" not in repr(await node.runtime.store.rows("SELECT * FROM spending"))


async def test_a_key_sees_its_project_and_a_token_nothing(start):
    node = await start()
    key = await node.call("POST", "/keys/", {"name": "shop", "project": "shop"})
    shop = {"authorization": f"Bearer {key['key']}"}
    agent = (await node.http.post("/v1/agents/", json={"model": MODEL}, headers=shop)).json()["id"]
    await node.send(), await node.send(), await node.send(agent=agent, key=key["key"])

    assert await node.costs("project") == {"default": 2, "shop": 1}
    for headers in (shop, {"x-scrubjay-project": "shop"}):
        rows = (await node.http.get("/v1/usage?group_by=project,key", headers=headers)).json()
        assert [(row["project"], row["key_id"], row["cost_usd"]) for row in rows] == [("shop", key["id"], 1)]
        assert rows[0]["key_name"] == "shop"
    assert (await node.http.get(f"/v1/usage/budgets?agent_id={node.jay}", headers=shop)).status_code == 404
    policy = [{"id": node.jay, "type": "agent", "access": ["read_messages", "read_agent"]}]
    wanted = {"hostname": "https://a.test", "policy": policy, "user_id": "ada"}
    token = {"authorization": f"Bearer {(await node.call('POST', '/client-side-access-tokens', wanted))['token']}"}
    for path in ("/v1/usage", "/v1/usage/budgets"):
        assert (await node.http.get(f"{path}?agent_id={node.jay}", headers=token)).status_code == 403
