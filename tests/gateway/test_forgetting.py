"""Forgetting reaches what waits for a later turn, and the logs of earlier ones."""

import json

from tests.support.scripted_model import ApiError, Step, tool_call
from tests.support.waiting import until

SECRET = 'The "vault" code is zugzwang-élan.\nIt hangs behind the third painting in the hall, under the stairs.'


async def tables_holding(node, word):
    store = node.runtime.store
    listing = {
        "sqlite": "SELECT name FROM sqlite_schema WHERE type = 'table'",
        "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
    }
    names = [name for (name,) in await store.rows(listing[store.dialect])]
    return {name for name in names if word in str([tuple(row) for row in await store.rows(f"SELECT * FROM {name}")])}


async def send(node, agent, text):
    await node.call("POST", f"/agents/{agent}/messages", {"input": text})


async def forget(node, agent, word):
    hits = await node.call("POST", "/messages/search", {"agent_id": agent, "query": word, "roles": ["user"]})
    hits = [hit for hit in hits if word in str(hit)]
    return await node.call("POST", "/forget", {"id": min(hits, key=lambda hit: hit["created_at"])["message_id"]})


async def test_it_reaches_reminders_titles_traces_and_other_agents(world, model):
    node = await world.start("")
    tools, human = ["set_reminder", "delegate_task"], {"label": "human", "value": ""}
    made = await node.call("POST", "/agents", {"name": "ada", "tools": tools, "memory_blocks": [human]})
    agent, block = made["id"], made["blocks"][0]["id"]
    await node.call("POST", "/agents", {"name": "clerk"})
    model.answer = lambda request: Step(text="Noted.") if request["messages"][-1]["content"] == SECRET else None
    await send(node, agent, SECRET)
    calls = [
        ("set_reminder", {"message": SECRET, "after": "1h"}),
        ("set_reminder", {"message": SECRET, "after": "2d"}),
        ("delegate_task", {"task": SECRET, "agent": "clerk"}),
        ("memory_insert", {"label": "human", "new_string": SECRET}),
    ]
    steps = [Step(calls=[tool_call(name, arguments)]) for name, arguments in calls]
    noted, model.answer = model.answer, lambda request: noted(request) or (steps and steps.pop(0)) or Step(text="ok")
    await send(node, agent, "See to it.")
    when = {"type": "recurring", "cron_expression": "0 0 1 6 *"}
    await node.call(
        "POST", f"/agents/{agent}/schedule", {"messages": [{"role": "user", "content": SECRET}], "schedule": when}
    )
    job = await node.add(agent=agent, message=SECRET, cron="0 0 1 6 *")
    await node.call("POST", f"/agents/{agent}/recompile")
    await node.call("POST", "/conversations", {}, agent_id=agent)
    await world.advance(hours=2)
    await node.log(1)
    await node.idle()
    copied = {"schedules", "firings", "conversations", "memory_views", "prompt_heads", "messages"}
    assert copied <= await tables_holding(node, "zugzwang")

    done = await forget(node, agent, "zugzwang")
    assert len(done["redacted_schedule_ids"]) == 2
    assert [each["id"] for each in done["schedules"] if each["quotes_it"]] == [job["id"]]
    assert await tables_holding(node, "zugzwang") == {"messages", "schedules"}
    # What is left was named, and can be removed.
    await node.call("DELETE", f"/schedules/{job['id']}")
    assert (await node.get(f"/blocks/{block}"))["value"] == "[forgotten]"
    for id in done["quoting_message_ids"]:
        await node.call("POST", "/forget", {"id": id})
    assert await tables_holding(node, "zugzwang") == await tables_holding(node, "third painting") == set()
    await world.advance(days=3)
    await node.log(2)
    assert "[forgotten]" in model.requests[-1]["messages"][-1]["content"]
    assert "zugzwang" not in json.dumps(model.requests[-1])


async def test_it_reaches_a_groups_waiting_lines_and_the_outbox(world, telegram, model):
    node = await world.start(world.channel(telegram, f'groups = ["{telegram.group}"]\ngroup_allow_from = ["*"]'))
    model.answer = lambda request: Step(text=f"You said: {SECRET}")
    await telegram.say(telegram.ada, SECRET, telegram.group)
    await telegram.say(telegram.bob, "What was that?", telegram.group, mention=True)
    await telegram.heard(1)
    await node.idle()
    await telegram.say(telegram.bob, SECRET, telegram.group)
    await until(lambda: node.runtime.store.rows("SELECT 1 FROM backlog"))
    assert {"backlog", "outbox"} <= await tables_holding(node, "zugzwang")

    [(group,)] = await node.runtime.store.rows("SELECT id FROM conversations WHERE session_key IS NOT NULL")
    said = next(
        each for each in await node.get(f"/conversations/{group}/messages", order="asc") if "zugzwang" in str(each)
    )
    assert (await node.call("POST", "/forget", {"id": said["id"]}))["quoting_message_ids"] == []
    assert await tables_holding(node, "zugzwang") == await tables_holding(node, "third painting") == set()
    await telegram.say(telegram.ada, "And now?", telegram.group, mention=True)
    await telegram.heard(2)
    assert f"({telegram.bob}): [forgotten]" in world.prompts[-1]


async def test_it_reaches_errors_and_events_that_wait_for_the_heartbeat(world, model):
    node = await world.start('heartbeat = {}\n[webhooks]\nenabled = true\ntoken_env = "HOOK"')
    [agent] = await node.get("/agents")

    def refuse(request):
        raise ApiError(400, f"Can't take this: {SECRET}")

    model.answer = refuse
    await node.http.post(f"/v1/agents/{agent['id']}/messages", json={"input": SECRET})
    await node.add(agent="jay", message="Look.", every="1m", session="isolated")
    await world.advance(seconds=90)
    await node.log(1)
    event = {"text": f"Overheard: {SECRET}", "mode": "next-heartbeat"}
    await node.http.post("/hooks/wake", json=event, headers={"authorization": "Bearer hook-secret"})
    assert {"runs", "steps", "firings", "backlog"} <= await tables_holding(node, "zugzwang")

    await forget(node, agent["id"], "zugzwang")
    assert await tables_holding(node, "zugzwang") == await tables_holding(node, "third painting") == set()


async def test_it_reaches_a_transcript_that_waits_for_the_sleep_time_agent(world, model):
    node = await world.start("")
    agent = (await node.call("POST", "/agents", {"name": "ada", "enable_sleeptime": True}))["id"]
    await node.call("PATCH", f"/agents/{agent}/sleeptime", {"sleeptime_agent_frequency": 1})

    def hold_the_helper(request):
        return Step(text="Noted.", gate="pass" if "<transcript>" in json.dumps(request["messages"][1:]) else None)

    model.answer = hold_the_helper
    await send(node, agent, "Good morning.")
    await send(node, agent, SECRET)
    assert "runs" in await tables_holding(node, "zugzwang")

    await forget(node, agent, "zugzwang")
    assert await tables_holding(node, "zugzwang") == await tables_holding(node, "third painting") == set()
    model.release("pass")
    await node.idle()
    assert "user: [forgotten]" in world.prompts[-1]
