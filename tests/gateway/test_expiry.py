"""What jobs and helpers leave behind is deleted after a while, and what a person wrote is not."""

from datetime import UTC, datetime, timedelta

from scrubjay.gateway.expiry import delete_expired
from scrubjay.store.sql import value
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
    node = await world.start('heartbeat = { every = "30m", prompt = "SAY HEARTBEAT_OK" }')
    await world.advance(minutes=30)
    [quiet] = await node.log(1)
    await node.add(at=world.now.isoformat(), session="main", wake_mode="next-heartbeat", message="The honey came.")
    await node.log(2)
    await world.advance(minutes=30)
    eventful = (await node.log(3))[-1]
    await node.call("PATCH", f"/agents/{quiet['agent_id']}/reset-messages", {})
    await expire(world, node, 8)
    assert [run["id"] for run in await node.get("/runs/")] == [eventful["run_id"]]
