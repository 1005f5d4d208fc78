"""A delivery that failed is sent again by hand."""

from tests.support.waiting import until


async def test_a_webhook_arrives_and_its_run_and_job_recover(world, receiver):
    node = await world.start("")
    receiver.plan.append(404)
    await node.add(at=world.now.isoformat(), delivery={"to": receiver.url})
    (line,), (failed,) = await node.log(1), await node.get("/deliveries")
    assert (line["status"], failed["can_retry"]) == ("error", True)
    assert (await node.get(f"/runs/{line['run_id']}"))["delivery_status"] == "not-delivered"

    retry = f"/v1/deliveries/{failed['id']}/retry"
    assert [(await node.http.post(retry)).status_code for _ in range(2)] == [200, 409]
    (line,) = await node.log(1)
    assert (line["status"], line["error"], line["delivery_status"]) == ("ok", None, "delivered")
    assert [post.text for post in receiver.posts] == ["done"]
    assert [run["delivery_status"] for run in await node.get("/runs/")] == ["delivered"]
    assert (await node.get("/schedules/job"))["done_at"]


async def test_a_result_that_had_no_chat_reaches_a_new_owner_and_only_the_admin_sends_it(world, telegram):
    node = await world.start(world.channel(telegram))
    job = await node.add(at=world.now.isoformat())
    assert (job["delivery"], job["delivers_to"]["mode"], job["delivers_to"]["to"]) == (None, "announce", None)
    await node.log(1)
    retry = f"/v1/deliveries/{(await node.get('/deliveries'))[0]['id']}/retry"
    assert "owner" in (await node.http.post(retry)).json()["detail"]

    await node.stop()
    node = await world.start(world.channel(telegram, "owner = [41]"))
    key = (await node.call("POST", "/keys/", {"name": "app"}))["key"]
    assert (await node.http.post(retry, headers={"authorization": f"Bearer {key}"})).status_code == 403
    assert (await node.http.post(retry)).json()["to"] == "41"
    assert [(post.chat, post.text) for post in await until(lambda: telegram.posts)] == [("41", "done")]


async def test_an_approval_request_is_not_sent_to_the_jobs_chat(world, telegram):
    node = await world.start('tools = { ask = ["memory_insert"] }' + world.channel(telegram))
    await node.add(at=world.now.isoformat(), message="CALL memory_insert {}", delivery={"to": 42})
    (line,), (failed,) = await node.log(1), await node.get("/deliveries")
    assert (failed["status"], failed["can_retry"]) == ("not-delivered", False)
    assert (await node.http.post(f"/v1/deliveries/{failed['id']}/retry")).status_code == 409
    assert (await node.get(f"/runs/{line['run_id']}"))["awaits_approval"] and not telegram.posts


async def test_a_named_keys_reminder_does_not_reach_the_owner_as_plain_text(world, telegram):
    channel = world.channel(telegram, "owner = [41]")
    node = await world.start(channel)
    [jay], key = await node.get("/agents/"), (await node.call("POST", "/keys/", {"name": "app"}))["key"]
    headers = {"authorization": f"Bearer {key}", "x-scrubjay-entry": "terminal"}
    script = 'CALL set_reminder {"message": "Call the vet", "after": "1h"}'
    await node.http.post(f"/v1/agents/{jay['id']}/messages", json={"input": script}, headers=headers)
    await node.stop()
    node = await world.start("budget = { daily_usd = 0 }\n" + channel)
    await world.advance(hours=1)
    await node.log(1)
    [failed] = await node.get("/deliveries", status="not-delivered")
    assert (await node.http.post(f"/v1/deliveries/{failed['id']}/retry")).status_code == 409
    assert "Call the vet" not in str(telegram.texts)
