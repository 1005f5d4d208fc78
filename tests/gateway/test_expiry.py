"""What jobs and helpers leave behind is deleted after a while, and what a person wrote is not."""

from datetime import UTC, datetime, timedelta

from scrubjay.gateway.expiry import delete_expired
from scrubjay.store.sql import value
from tests.gateway.test_forgetting import forget, send
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL

TASK = 'CALL delegate_task {"task": "SAY found"}\nSAY done'


async def count(node, rows):
    return await value(node.runtime.store, f"SELECT count(*) FROM {rows}")


async def expire(world, node, days):
    await node.idle()
    await delete_expired(node.runtime.store, max(world.now, datetime.now(UTC)) + timedelta(days=days))


async def test_a_task_goes_unless_a_person_has_written_in_it(world):
    world.now = datetime.now(UTC)
    node = await world.start("")
    agent = (await node.call("POST", "/agents/", {"model": MODEL, "tools": ["delegate_task"]}))["id"]
    for _ in range(2):
        await node.call("POST", f"/agents/{agent}/messages", {"input": TASK})
    kept, _ = await node.get("/conversations/", agent_id=agent)
    await node.call("POST", f"/conversations/{kept['id']}/messages", {"input": "And then?", "streaming": False})
    await expire(world, node, 6)
    assert len(await node.get("/conversations/", agent_id=agent)) == 2
    await expire(world, node, 8)
    assert [each["id"] for each in await node.get("/conversations/", agent_id=agent)] == [kept["id"]]
    assert await count(node, "tombstones WHERE id LIKE 'conv-%'") == 1
    await expire(world, node, 16)
    assert await count(node, "tombstones WHERE id LIKE 'conv-%'") == await count(node, "passing_conversations") == 0


async def test_a_helpers_passes_go_once_they_have_left_its_window(world):
    node = await world.start("")
    made = await node.call("POST", "/agents/", {"model": MODEL, "enable_sleeptime": True})
    for n in range(5):
        await node.call("POST", f"/agents/{made['id']}/messages", {"input": f"Line {n}."})
    [helper] = made["multi_agent_group"]["agent_ids"]
    await expire(world, node, 8)
    assert await count(node, f"runs WHERE agent_id = '{helper}'") == 1
    await node.call("PATCH", f"/agents/{helper}/reset-messages", {})
    await expire(world, node, 16)
    for rows in ("runs WHERE", "steps WHERE", "messages WHERE run_id IS NOT NULL AND"):
        assert await count(node, f"{rows} agent_id = '{helper}'") == 0
    assert await count(node, "messages WHERE role = 'user'") == 5


async def test_only_heartbeats_with_no_event_and_no_news_go(world):
    heartbeat = 'heartbeat = { every = "30m", prompt = "SAY HEARTBEAT_OK" }'
    node = await world.start(f'{heartbeat}\n[session]\nbackground_retention = "1000w"')
    (world.home / "workspace").mkdir(exist_ok=True)
    (world.home / "workspace" / "HEARTBEAT.md").write_text("- Look at the hives.")
    await world.advance(minutes=30)
    [quiet] = await node.log(1)
    await node.add(at=world.now.isoformat(), session="main", wake_mode="next-heartbeat", message="The honey came.")
    await node.log(2)
    await world.advance(minutes=30)
    eventful = (await node.log(3))[-1]
    await node.call("PATCH", f"/agents/{quiet['agent_id']}/reset-messages", {})
    await expire(world, node, 8)
    assert quiet["run_id"] in [run["id"] for run in await node.get("/runs/")]
    await expire(world, node, 7001)
    assert [run["id"] for run in await node.get("/runs/")] == [eventful["run_id"]]


async def test_forgetting_finds_what_an_expired_pass_wrote_in_its_own_words(world):
    node = await world.start("")
    body = {"model": MODEL, "enable_sleeptime": True, "memory_blocks": [{"label": "human", "value": ""}]}
    made = await node.call("POST", "/agents/", body)
    await node.call("PATCH", f"/agents/{made['id']}/sleeptime", {"sleeptime_agent_frequency": 2})
    saved = {"label": "human", "new_string": "Zugzwang opens her vault.\nShe paints a vault."}
    steps = [Step(text="ok"), Step(text="ok"), Step(calls=[tool_call("memory_insert", saved)])]
    world.model.answer = lambda request: steps.pop(0) if steps else Step(calls=[tool_call("memory_finish_edits", {})])
    for text in ("My vault code is zugzwang.", "I paint my vault."):
        await send(node, made["id"], text)
    await node.idle()
    [helper] = made["multi_agent_group"]["agent_ids"]
    await node.call("PATCH", f"/agents/{helper}/reset-messages", {})
    await expire(world, node, 8)
    assert await count(node, f"runs WHERE agent_id = '{helper}'") == 0
    assert (await forget(node, made["id"], "zugzwang"))["erased_sentences"] == ["Zugzwang opens her vault."]


async def test_forgetting_reaches_an_agent_that_an_expired_task_asked(world):
    world.now, secret = datetime.now(UTC), "My vault code is zugzwang."
    node = await world.start("")
    ask, blocks = "send_message_to_agent_and_wait_for_reply", [{"label": "human", "value": ""}]
    agent = (await node.call("POST", "/agents/", {"model": MODEL, "tools": [ask]}))["id"]
    clerk = await node.call("POST", "/agents/", {"model": MODEL, "memory_blocks": blocks})
    steps = [
        Step(text="ok"),
        Step(calls=[tool_call(ask, {"other_agent_id": clerk["id"], "message": "Note it."})]),
        Step(calls=[tool_call("memory_insert", {"label": "human", "new_string": secret})]),
    ]
    world.model.answer = lambda request: steps.pop(0) if steps else Step(text="ok")
    await send(node, agent, secret)
    await node.add(agent=agent, at=world.now.isoformat(), message="Tell the clerk.")
    await node.log(1)
    await expire(world, node, 40)
    assert await count(node, f"runs WHERE agent_id = '{agent}'") == 1
    assert (await forget(node, agent, "zugzwang"))["redacted_block_ids"] == [clerk["blocks"][0]["id"]]
