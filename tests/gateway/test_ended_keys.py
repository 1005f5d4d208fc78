"""What a key has scheduled stops with it."""

from datetime import UTC, datetime, timedelta

from scrubjay.gateway.schedules.ended_keys import KEY_ENDED


async def job_of_a_key(node, **key):
    made = await node.call("POST", "/keys/", {"name": "old", **key})
    job = {"name": "job", "message": "SAY done", "every": "1h"}
    sent = await node.http.post("/v1/schedules", json=job, headers={"authorization": f"Bearer {made['key']}"})
    sent.raise_for_status()


async def test_revoking_a_key_pauses_its_schedules_until_somebody_resumes_them(world):
    node = await world.start("")
    await job_of_a_key(node)
    await node.add(name="mine", every="1h")
    assert (await node.call("DELETE", "/keys/old"))["schedules_paused"] == 1
    job = await node.get("/schedules/job")
    assert (job["enabled"], job["next_run_at"], job["postponed"]) == (False, None, KEY_ENDED)
    await world.advance(hours=1)
    assert [line["name"] for line in await node.log(1)] == ["mine"]
    await node.call("PATCH", "/schedules/job", {"enabled": True})
    await world.advance(hours=1)
    assert sorted(line["name"] for line in await node.log(3)) == ["job", "mine", "mine"]


async def test_a_successor_takes_them_over_and_pays(world):
    node = await world.start("")
    await job_of_a_key(node)
    await node.call("POST", "/keys/", {"name": "new"})
    await node.call("POST", "/keys/", {"name": "far", "project": "shop"})
    await node.call("DELETE", "/keys/old")
    for wrong in ("far", "old"):
        refused = await node.http.delete("/v1/keys/old", params={"successor": wrong})
        assert refused.status_code == 400 and "another working key" in refused.text
    assert (await node.call("DELETE", "/keys/old", successor="new"))["schedules_paused"] == 0
    await world.advance(hours=1)
    assert [line["status"] for line in await node.log(1)] == ["ok"]
    assert (await node.call("DELETE", "/keys/new"))["schedules_paused"] == 1


async def test_an_expired_keys_job_pauses_and_the_owner_is_told(world, telegram):
    world.now = datetime.now(UTC)
    node = await world.start(world.channel(telegram, "owner = [41]"))
    await job_of_a_key(node, expires_at=(world.now + timedelta(minutes=30)).isoformat())
    await world.advance(hours=1)
    assert await telegram.heard(1) == [f"The job job is paused. {KEY_ENDED}"]
    assert not world.prompts and not (await node.get("/schedules/job"))["enabled"]
