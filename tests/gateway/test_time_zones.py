"""A time with no zone is the person's, else the agent's, else the server's."""

import re

import pytest

from scrubjay.domain import timing

ONCE = '[[cron]]\nname = "once"\nmessage = "SAY done"\nat = 2027-01-04T09:00:00\n'
DAILY = '[[cron]]\nname = "daily"\nmessage = "SAY done"\ncron = "0 9 * * *"\n'
OSLO = 'timezone = "Europe/Oslo"\n'


@pytest.fixture(autouse=True)
def in_los_angeles(monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    timing.host_zone.cache_clear()
    yield
    timing.host_zone.cache_clear()


async def slots(node):
    return [job["next_run_at"] for job in await node.get("/schedules")]


@pytest.mark.parametrize(
    ("agent", "user", "hour"), [("", None, "17"), ('timezone = "UTC"\n', None, "09"), (OSLO, "Asia/Dhaka", "03")]
)
async def test_every_way_to_say_nine_means_the_same(world, agent, user, hour):
    node = await world.start(agent)
    [jay] = await node.get("/agents/")
    send = f"/agents/{jay['id']}/messages"
    await node.call("POST", send, {"input": "hi", "user_id": "ada"})
    if user:
        await node.call("PATCH", "/users/ada", {"timezone": user})
    for when in ('"at": "2027-01-04T09:00"', '"cron": "0 9 * * *"'):
        await node.call("POST", send, {"input": f'CALL set_reminder {{"message": "Tea", {when}}}', "user_id": "ada"})
    await node.add(name="a", at="2027-01-04T09:00", user_id="ada")
    await node.add(name="b", cron="0 9 * * *", user_id="ada")
    await node.stop()
    node = await world.start(f'{agent}{ONCE}user_id = "ada"\n{DAILY}user_id = "ada"\n')
    assert await slots(node) == [f"2027-01-04T{hour}:00:00Z"] * 6


async def test_lettas_own_route_stays_in_utc(world):
    node = await world.start(OSLO)
    [jay] = await node.get("/agents/")
    when = {"type": "recurring", "cron_expression": "0 9 * * *"}
    body = {"messages": [{"role": "user", "content": "hi"}], "schedule": when}
    await node.call("POST", f"/agents/{jay['id']}/schedule", body)
    assert await slots(node) == ["2027-01-04T09:00:00Z"]


async def test_a_new_zone_moves_the_configs_jobs_but_no_stored_one_and_repeats_nothing(world):
    node = await world.start(OSLO + ONCE + DAILY)
    await node.add(cron="0 9 * * *")
    await world.advance(hours=8)
    await node.log(3)
    await node.stop()
    node = await world.start(ONCE + DAILY)
    jobs = {job["name"]: job["next_run_at"] for job in await node.get("/schedules")}
    assert jobs == {"once": None, "daily": "2027-01-04T17:00:00Z", "job": "2027-01-05T08:00:00Z"}


@pytest.mark.parametrize("wall", ["2027-03-14T02:30", "2027-11-07T01:30", "2027-07-01T09:00"])
def test_a_one_time_job_and_a_cron_job_agree_when_the_clocks_change(wall):
    zone, expression = "America/Los_Angeles", f"{wall[14:]} {wall[11:13]} * * *"
    assert timing.moment(wall, zone) == timing.next_cron(expression, zone, timing.moment(wall[:10], zone))


async def test_active_hours_are_the_agents(world):
    hours = '[agents.jay.heartbeat]\nevery = "7h"\nactive_hours = { start = "08:00", end = "09:00" }'
    node = await world.start(f"workspace = false\n{OSLO}{hours}")
    await world.advance(hours=7)
    assert [line["status"] for line in await node.log(1)] == ["ok"]


async def test_a_jobs_prompt_has_one_clock_in_the_jobs_zone(world):
    node = await world.start("")
    job = await node.add(at=world.now.isoformat(), tz="Asia/Tokyo")
    await node.log(1)
    prompt = world.model.stamped_requests[0]["messages"][-1]["content"]
    assert re.fullmatch(rf"The time is [\w :-]+ JST\.\n\n\[Scheduled job job \({job['id']}\)\.\]\nSAY done", prompt)
